"""The site: ``sphinx-build -W doc doc/_build/html`` runs the tutorials and examples."""

import sys
from pathlib import Path

import mne_luna

sys.path.insert(0, str(Path(__file__).parent))

project, release = "mne-luna", mne_luna.__version__
copyright = "the mne-luna developers"
extensions = [
    "myst_parser",
    "numpydoc",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx_click",
    "sphinx_copybutton",
    "sphinx_gallery.gen_gallery",
]
exclude_patterns = ["_build", "_templates"]
templates_path = ["_templates"]
myst_heading_anchors = 3
myst_enable_extensions = ["colon_fence"]
smartquotes = False  # they would turn --option into a dash

autodoc_typehints = "none"
numpydoc_show_class_members = False
numpydoc_class_members_toctree = False
toc_object_entries_show_parents = "hide"

html_theme = "pydata_sphinx_theme"
html_title = f"mne-luna {release}"
html_static_path = ["_static"]
html_css_files = ["style.css"]
html_show_sourcelink = False
html_theme_options = {"header_links_before_dropdown": 7, "navbar_align": "left"}
html_sidebars = dict.fromkeys(["start", "commands", "changelog", "contributing"], ())

sphinx_gallery_conf = {
    "examples_dirs": ["../tutorials", "../examples"],
    "gallery_dirs": ["auto_tutorials", "auto_examples"],
    "filename_pattern": r"^(?!.*moabb_evaluation\.py$)",  # run all but this, which needs MOABB
    "within_subsection_order": "FileNameSortKey",
    "abort_on_example_error": True,
    "capture_repr": (),
    "download_all_examples": False,
    "remove_config_comments": True,
    "reset_argv": "gallery.arguments",
    "reset_modules": ("matplotlib", "gallery.reset"),
}
