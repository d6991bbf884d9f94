import json
import runpy
import sys
from pathlib import Path

import mne_luna

from ..bids import read_rows, snapshot
from ..labelled import rhythmic_raw, write_raw

ELECTRODES = "FP1 FP2 F3 F4 C3 C4 P3 P4 O1 O2 F7 F8 T3 T4 T5 T6 A1 A2 FZ CZ PZ EKG1"
NAMES = [f"EEG {name}-REF" for name in ELECTRODES.split()] + ["IBI", "BURSTS", "SUPPR"]


def test_the_protocol_on_simulated_files(tmp_path, tiny, monkeypatch):
    corpus, out = tmp_path / "edf", tmp_path / "out"
    subjects = {"train": ["aaaa", "aaab", "aaac", "aaad", "aaae"], "eval": ["bbba", "bbbb"]}
    for side, some in subjects.items():
        for number, subject in enumerate(some):
            for code, label in enumerate(["normal", "abnormal"]):
                seed = [number, code, len(side)]
                raw = rhythmic_raw([code], 15, names=NAMES, sfreq=250, seed=seed)
                write_raw(
                    corpus / side / label / "01_tcp_ar" / f"{subject}_s00{code}_t000.edf", raw
                )
    tiny.save(tmp_path / "tiny.safetensors")
    before = snapshot(corpus)
    arguments = [corpus, out, "--model", tmp_path / "tiny.safetensors", "--max-passes", "2"]
    monkeypatch.setattr(sys, "argv", ["tuab.py", *map(str, arguments)])
    runpy.run_path(str(Path(__file__).parents[2] / "examples/tuab.py"), run_name="__main__")

    assert snapshot(corpus) == before
    assert not any(path.is_symlink() for path in out.rglob("*"))
    tested = {row["person"] for row in read_rows(out / "run/split.tsv") if row["split"] == "test"}
    assert tested == {"bbba", "bbbb"}
    metrics = json.loads((out / "run/metrics.json").read_text())
    assert metrics["recordings"]["LUNA"]["auroc"]["value"] == 1
    conditions = mne_luna.read_estimator(out / "run/model.safetensors").conditions_
    assert (conditions.reference, len(conditions.electrodes), conditions.duration) == ("tcp", 22, 5)
