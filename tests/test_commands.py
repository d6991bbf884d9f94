"""The commands as shells over the functions; ``training/test_processes.py`` has whole processes."""

import inspect
import signal
import warnings

import mne
import pytest
from click.testing import CliRunner

import mne_luna
from mne_luna.commands.main import main

from .bids import read_rows, recording, write_root
from .labelled import write_trials


@pytest.fixture
def invoke(tmp_path, monkeypatch, tiny):
    monkeypatch.chdir(tmp_path)
    tiny.save("tiny.safetensors")
    handler = signal.getsignal(signal.SIGTERM)
    with warnings.catch_warnings():
        yield lambda line: CliRunner().invoke(main, line.split(), catch_exceptions=False)
    signal.signal(signal.SIGTERM, handler)


@pytest.mark.parametrize("name", main.commands)
def test_help_has_examples(invoke, name):
    assert f"Examples:\n    mne-luna {name} " in invoke(f"{name} --help").output


@pytest.mark.parametrize("name", ["embed", "inspect", "pretrain", "finetune", "predict", "export"])
def test_a_command_has_the_options_and_defaults_of_its_function(name):
    function = getattr(
        mne_luna, {"embed": "embed_files", "inspect": "inspect_files"}.get(name, name)
    )
    arguments = inspect.signature(function).parameters
    options = {option.name: option for option in main.commands[name].params}
    in_a_dict = {"probe_classes", "probe_epoch"}
    assert options.keys() - in_a_dict == arguments.keys() - {"per_root"}
    for key, option in options.items():
        if isinstance(option.default, str | int | float):
            assert option.default == arguments[key].default, key


def test_from_labels_to_predictions(invoke, tmp_path):
    write_trials(tmp_path / "root", names=("T1", "T2", "CS+"))
    options = "--target trial_type --tmax 1 --frozen --model tiny.safetensors --passband 1 40"
    with mne.use_log_level("info"):
        done = invoke(f"finetune root --out run --classes hand=T1+T2,CS+ {options}")
    assert (
        done.exit_code == 0 and "subjects  hand  CS+\ntraining    3         24    12" in done.output
    )
    assert "LUNA added" in done.output and "--folds tests on everyone" in done.output
    assert "The positive class, for f1 and auc_pr, is 'CS+'" in done.output
    with mne.use_log_level("info"):
        done = invoke("predict run/model.safetensors root --subject 2 --montage none")
    assert done.exit_code == 0 and "probability_hand  probability_CS+\nsub-2" in done.output
    table = read_rows(tmp_path / "predictions/sub-2/eeg/sub-2_task-rest_desc-luna_events.tsv")
    truth = read_rows(recording(tmp_path / "root", "2", suffix="events.tsv"))
    assert [row["trial_type"] == "CS+" for row in table] == [
        row["trial_type"] == "CS+" for row in truth
    ]


def test_embed(invoke, tmp_path):
    write_root(tmp_path / "root")
    assert (
        invoke(
            "embed root --out e --model tiny.safetensors --pool none --picks Fp1 --picks F3"
        ).exit_code
        == 0
    )
    emb = mne_luna.read_embeddings("e")
    assert emb.shape == (12, 32, 64) and emb.channels.ch_names == ["Fp1", "F3"]


def test_sys_info(invoke):
    shown = invoke("sys-info").output
    assert mne_luna.__version__ in shown and "scikit-learn" in shown and "not fetched" in shown


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("embed nothing.edf --out e", "There is no"),
        ("embed root --out e --model mini --pool many", "--pool must be"),
        ("embed root --out e --model mini --montage tiny.safetensors", "Invalid value"),
        ("embed root --out e --model mini --montage root/broken.sfp", "root/broken.sfp"),
        ("embed root --out e", "Could not download"),
        ("embed root --window soon --out e", "'soon' is not a valid float"),
        ("embed root", "Missing option '--out'"),
        ("embed tiny.safetensors --out e --model mini", "Unreadable"),
        ("finetune root --out run --target age --model mini", "No table has a column 'age'"),
        ("finetune root --target task --tune none", "For no fine-tuning, pass --frozen"),
        ("predict tiny.safetensors root", "no classes or preprocessing"),
        ("fetch tiny", "not one of 'base'"),
        ("fetch base", "Could not download"),
    ],
)
def test_a_mistake_is_one_line(invoke, tmp_path, line, message):
    (write_root(tmp_path / "root") / "broken.sfp").write_text("C3 1\n")
    done = invoke(line)
    assert done.exit_code != 0
    assert done.stderr.count("Error: ") == 1 and message in done.stderr.splitlines()[-1]
