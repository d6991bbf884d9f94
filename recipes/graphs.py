"""Export the graphs that the engine runs. Do this after any change to the encoder's code.

Usage: python recipes/graphs.py [SIZE ...]
"""

import sys
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

from mne_luna.exporting.parts import part_graphs
from mne_luna.model.config import SIZES
from mne_luna.runtime.engine import graph_file
from mne_luna.utils.files import atomic_write

if __name__ == "__main__":
    for size in sys.argv[1:] or SIZES:
        with (
            atomic_write(graph_file(SIZES[size]), overwrite=True) as scratch,
            ZipFile(scratch, "w") as archive,
        ):
            for name, graph in part_graphs(SIZES[size]).items():
                archive.writestr(ZipInfo(name), graph, ZIP_DEFLATED)
