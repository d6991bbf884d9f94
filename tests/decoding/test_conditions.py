"""New data are made to match the training data, or refused; and ``annotate``."""

import datetime

import mne
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, strategies as st

from mne_luna import LunaClassifier, LunaRegressor, LunaTransformer, embed

from ..helpers import TEN_TWENTY, assert_same_rows, relative_error
from ..labelled import NAMES, rhythmic_raw, trials

pytestmark = pytest.mark.usefixtures("one_thread")

Y = np.random.default_rng(0).permutation(np.arange(40) % 2)


def cut(raw, seconds=2.0):
    return mne.make_fixed_length_epochs(raw, seconds, preload=True)


def around(raw, tmin=-0.2, tmax=1.0):
    events = mne.make_fixed_length_events(raw, start=1, duration=2)
    return mne.Epochs(raw, events, tmin=tmin, tmax=tmax, baseline=None, preload=True)


def cued(y, **options):
    return rhythmic_raw([*np.column_stack([np.full(len(y), -1), y]).ravel(), -1, -1], **options)


@pytest.fixture(scope="module")
def sliding(tiny):
    epochs, y = trials()
    return LunaClassifier(tiny, frozen=True).fit(epochs, np.array(["slow", "fast"])[y])


@pytest.mark.parametrize(("names", "sfreq"), [(TEN_TWENTY[1:6], 500.0), (NAMES, 128.0)])
@pytest.mark.filterwarnings("ignore:These data lack")
def test_another_montage_and_rate(sliding, names, sfreq):
    epochs, y = trials(seed=3, names=names, sfreq=sfreq)
    assert sliding.score(epochs, np.array(["slow", "fast"])[y]) > 0.85


def test_a_larger_montage_is_cut_down_to_the_training_electrodes(sliding):
    large = trials(5, names=[f"EEG {name.upper()}-REF" for name in TEN_TWENTY])[0]
    own = large.copy().pick(range(4))
    np.testing.assert_allclose(sliding.predict_proba(large), sliding.predict_proba(own), atol=1e-6)


def test_the_passband_is_reproduced(tiny):
    raw = rhythmic_raw(Y, 2)
    filtered = cut(raw.copy().filter(8, 30), 4)
    features = LunaTransformer(tiny, pool="mean").fit(filtered)
    assert features.conditions_.passband == (8, 30)
    expected = features.transform(filtered)
    spread = relative_error(expected, expected[::-1])
    assert relative_error(features.transform(cut(raw, 4)), expected) < 0.2 * spread
    unfiltered = LunaTransformer(tiny, pool="mean").fit_transform(cut(raw, 4))
    assert relative_error(unfiltered, expected) > 0.5 * spread

    regressor = LunaRegressor(tiny, frozen=True).fit(filtered, Y[::2])
    on_raw, on_filtered = (
        [extra["predicted_value"] for extra in regressor.annotate(one).extras]
        for one in (raw, raw.copy().filter(8, 30))
    )
    np.testing.assert_allclose(on_raw[1:-1], on_filtered[1:-1], atol=0.02)


def test_a_passband_that_cannot_be_reproduced_is_named(tiny, sliding):
    with pytest.raises(ValueError, match=r"passband 0–75 Hz.*only 8–30 Hz.*passband=\(8, 30\)"):
        sliding.annotate(rhythmic_raw(Y).filter(8, 30))
    with pytest.raises(ValueError, match="at 100 Hz, hold only 0–47.5 Hz"):
        sliding.predict(trials(sfreq=100.0)[0])
    features = LunaTransformer(tiny).fit(cut(rhythmic_raw(Y).filter(1, None)))
    with pytest.raises(ValueError, match=r"too short.*raw.filter\(1, None\)"):
        features.transform(cut(rhythmic_raw(Y)))


def test_training_data_are_brought_to_one_band_and_reference(tiny):
    raw = rhythmic_raw(Y)
    mixed = [cut(raw), cut(raw.copy().filter(None, 30).set_eeg_reference())]
    features = LunaTransformer(tiny, pool="mean").fit(mixed)
    assert (features.conditions_.passband, features.conditions_.reference) == ((0, 30), "average")
    first, second = np.split(features.transform(mixed), 2)
    assert relative_error(first, second) < 0.2 * relative_error(first, first[::-1])


def test_the_reference_is_reproduced_or_named(tiny, sliding):
    epochs = trials(names=TEN_TWENTY)[0]
    averaged = epochs.copy().set_eeg_reference()
    features = LunaTransformer(tiny).fit(averaged)
    assert_same_rows(features.transform(epochs), features.transform(averaged))
    with pytest.raises(ValueError, match="recorded with, but these have the average"):
        sliding.predict(trials()[0].set_eeg_reference())
    bipolar = mne.set_bipolar_reference(epochs, ["Fp1", "F3"], ["F3", "C3"]).pick(
        ["Fp1-F3", "F3-C3"]
    )
    with pytest.raises(ValueError, match="had bipolar channels, but these have the reference"):
        LunaTransformer(tiny).fit(bipolar).transform(epochs)
    with pytest.raises(ValueError, match="set_eeg_reference"):
        LunaTransformer(tiny).fit(epochs.copy().set_eeg_reference(["T7", "T8"])).transform(epochs)


def test_times_are_reproduced_or_named(tiny, sliding):
    raw = cued(Y)
    features = LunaTransformer(tiny).fit(around(raw))
    assert_same_rows(features.transform(around(raw, -0.5, 1.5)), features.transform(around(raw)))
    with pytest.raises(ValueError, match="tmin=-0.2.*but these have tmin=0 "):
        features.transform(around(raw, 0, 1.2))
    with pytest.raises(ValueError, match="duration of 1.205 s.*last 0.705 s"):
        features.transform(around(raw, -0.2, 0.5))
    with pytest.raises(ValueError, match="duration of 1 s, but these last 2 s"):
        sliding.predict(cut(raw))


@pytest.mark.parametrize("date", [None, datetime.datetime(2020, 1, 1, tzinfo=datetime.UTC)])
def test_annotations_lie_at_the_right_times_and_cover_the_rest(sliding, date):
    raw = rhythmic_raw([0, 0, 1, 1, 0, 1, 1, 0], first_samp=1234).set_meas_date(date).crop(0, 7.495)
    raw.set_annotations(mne.Annotations([2.2], [1.0], ["BAD_move"]))
    raw.set_annotations(sliding.annotate(raw))
    starts, ends = raw.get_annotation_spans()
    assert starts == pytest.approx([0, 1, 2, 4, 5, 6, 7], abs=1e-5)
    assert ends == pytest.approx([1, 2, 4, 5, 6, 7, 7.5], abs=1e-5)
    expected = "slow slow unscored slow fast fast unscored"
    assert " ".join(raw.annotations.description) == expected
    assert raw.annotations.extras[0]["probability_slow"] > 0.5


def test_a_recording_without_a_usable_window_is_all_unscored(sliding):
    with pytest.warns(RuntimeWarning, match="Nothing could be scored"):
        marks = sliding.annotate(rhythmic_raw([0], 0.5))
    assert list(marks.description) == ["unscored"] and marks.duration[0] == 0.5


def test_a_model_trained_around_events_needs_events(tiny):
    clf = LunaClassifier(tiny, frozen=True).fit(around(cued(Y))[:40], Y)
    raw = cued([1, 0, 0, 1], seed=1, first_samp=77, sfreq=500.0)
    with pytest.raises(ValueError, match="needs events="):
        clf.annotate(raw)
    events = np.array([[77 + 500 * t, 0, 1] for t in (7, 0, 1, 3, 5)])
    marks = clf.annotate(raw, events)
    assert list(marks.description) == ["unscored", "1", "0", "0", "1"]
    assert marks.onset == pytest.approx([0, 0.8, 2.8, 4.8, 6.8])


def test_annotations_that_are_the_target_reject_nothing(tiny):
    epochs, y = trials()
    clf = LunaClassifier(tiny, frozen=True).fit(epochs, np.array(["clean", "BAD_muscle"])[y])
    raw = rhythmic_raw([0, 1, 1, 0])
    raw.set_annotations(mne.Annotations([1, 3], [2, 1], ["bad_Muscle", "BAD_other"]))
    assert list(clf.annotate(raw).description) == ["clean", "BAD_muscle", "BAD_muscle", "unscored"]


def test_a_target_annotation_is_known_by_its_event_or_its_column(tiny):
    epochs, y = trials()
    epochs.events[:, 2], epochs.event_id = y, {"clean": 0, "BAD_eye": 1}
    raw = rhythmic_raw([0, 1]).set_annotations(mne.Annotations(1, 1, "BAD_eye"))
    by_code = LunaClassifier(tiny, frozen=True).fit(epochs, y)
    assert list(by_code.annotate(raw).description) == ["0", "1"]
    table = pd.DataFrame({"calm": 1 - y, "BAD_eye": y})
    by_column = LunaClassifier(tiny, frozen=True).fit(trials()[0], table)
    assert list(by_column.annotate(raw).description) == ["calm", "BAD_eye"]


def test_a_model_fitted_on_an_array_annotates_only_if_it_knows_tmin(tiny):
    epochs, raw = around(cued(Y), -1, 1)[:40], cued([1, 0, 0, 1], seed=1)
    events = np.array([[200 * t, 0, 1] for t in (1, 3, 5, 7)])
    clf = LunaClassifier(tiny, info=epochs.info, frozen=True).fit(epochs.get_data(), Y)
    with pytest.raises(ValueError, match="with tmin="):
        clf.annotate(raw, events)
    marks = clf.set_params(tmin=-1).fit(epochs.get_data(), Y).annotate(raw, events)
    assert list(marks.description) == list("1001") and marks.onset[0] == 0


def test_other_electrodes_are_never_taken_in_silence(tiny, sliding):
    features = LunaTransformer(tiny, picks=[0, 1]).fit(trials()[0])
    with pytest.raises(ValueError, match="gives 'F3', 'F7' here"):
        features.transform(trials(names=NAMES[::-1])[0])
    with pytest.raises(ValueError, match="allow_other_electrodes=True"):
        sliding.predict(trials(names=["O1", "O2"])[0])


def test_an_epochs_closing_sample_does_not_make_annotations_drift(tiny):
    raw = rhythmic_raw([*Y, 0])
    events = mne.make_fixed_length_events(raw)[:40]
    epochs = mne.Epochs(raw, events, tmin=0, tmax=1, baseline=None, preload=True)
    marks = LunaClassifier(tiny, frozen=True).fit(epochs, Y).annotate(raw)
    assert marks.onset == pytest.approx(range(41))


def test_projectors_are_reproduced_or_the_data_refused(tiny):
    raw = rhythmic_raw([0, 1] * 10, 2)
    plain, events = raw.copy(), mne.make_fixed_length_events(raw, duration=2)[1:-1]
    raw.add_proj(mne.compute_proj_raw(raw, n_eeg=1))
    epochs, y = mne.Epochs(raw, events, tmin=0.5, tmax=1.5, baseline=None), np.arange(18) % 2
    model = LunaClassifier(tiny, frozen=True).fit(epochs, y)

    def scores(raw):
        return [extra["probability_1"] for extra in model.annotate(raw, events).extras]

    assert scores(raw) == pytest.approx(scores(raw.copy().apply_proj()), abs=1e-6)
    assert not raw.proj
    with pytest.raises(ValueError, match="had projectors applied, but these have none"):
        scores(plain)
    model.fit(mne.Epochs(raw, events, tmin=0.5, tmax=1.5, baseline=None, proj=False), y)
    with pytest.raises(ValueError, match="proj=False"):
        model.predict(epochs)


def test_the_average_of_more_channels_than_the_model_uses_is_noticed(tiny):
    epochs, y = trials(20)
    model = LunaClassifier(tiny, frozen=True, picks=epochs.ch_names[:2]).fit(epochs, y)
    with pytest.raises(ValueError, match="these have the average reference"):
        model.predict(epochs.set_eeg_reference("average"))


@given(st.integers(41, 400), st.sampled_from([100.0, 256.0, 500.0]))
def test_no_part_of_an_epoch_is_dropped(tiny, n_samples, sfreq):
    data = np.random.default_rng(0).standard_normal((1, 4, round(n_samples * sfreq / 256) + 1))
    info, seconds = mne.create_info(NAMES, sfreq, "eeg"), data.shape[-1] / sfreq
    emb = embed(mne.EpochsArray(data, info), tiny, pool=None)
    assert seconds - 1.5 / sfreq - 2e-3 < emb.times[-1, 1] < seconds + 2e-3
    assert emb.times[-1, 0] < seconds - 1 / sfreq - 1e-9  # a closing sample opens no patch


def test_an_effect_after_the_last_whole_patch_is_decoded_from_epochs_and_raws(tiny):
    rng, y = np.random.default_rng(0), np.arange(80) % 2
    data = rng.standard_normal((80, 4, 256))
    data[..., 50:75] += 2 * (2 * y - 1)[:, None, None] * np.sin(np.linspace(0, 2 * np.pi, 25))
    raw = mne.io.RawArray(1e-5 * np.hstack(data), mne.create_info(NAMES, 256, "eeg"))
    events = mne.make_fixed_length_events(raw)
    epochs = mne.Epochs(raw, events, tmin=0, tmax=0.3, baseline=None, preload=True)
    clf = LunaClassifier(tiny, frozen=True, features="luna").fit(epochs[:60], y[:60])
    assert clf.score(epochs[60:], y[60:]) > 0.9
    assert np.mean(clf.annotate(raw, events[60:]).description.astype(int) == y[60:]) > 0.9


@given(st.permutations(range(30)), st.integers(3, 30), st.booleans())
def test_whether_trials_are_tied_to_events_depends_on_no_order_or_subset(
    tiny, order, n, one_by_one
):
    for epochs, is_tied in ((trials(30)[0], False), (around(cued(Y), 0, 1)[:30], True)):
        X = [epochs[i] for i in order[:n]] if one_by_one else epochs[order[:n]]
        assert LunaTransformer(tiny).fit(X).conditions_.around_events == is_tied


def test_the_user_can_say_whether_trials_are_tied_to_events(tiny):
    raw = rhythmic_raw(Y)
    overlapping = mne.make_fixed_length_epochs(raw, 1, overlap=0.5)[::2]
    clf = LunaClassifier(tiny, frozen=True, around_events=False).fit(overlapping, Y)
    assert len(clf.annotate(raw)) == 40
    with pytest.raises(ValueError, match="needs events="):
        clf.set_params(around_events=True).fit(cut(raw, 1), Y).annotate(raw)


@pytest.mark.parametrize(("edge", "value"), [("highpass", 10.0), ("lowpass", 15.0)])
def test_a_filter_that_only_another_channel_had_is_not_taken_for_the_eegs(tiny, edge, value):
    epochs, raw = cut(rhythmic_raw(Y, 2)), rhythmic_raw(Y, 2)
    with epochs.info._unlock():  # as MNE's reader leaves it
        epochs.info[edge] = value
    assert LunaTransformer(tiny).fit(epochs).conditions_.passband == (0, 75)
    band = (value, 75) if edge == "highpass" else (0, value)
    assert LunaTransformer(tiny).fit(cut(raw.filter(*band))).conditions_.passband == band


def test_one_odd_recording_does_not_narrow_the_others(tiny):
    each = [cut(rhythmic_raw(Y, seed=seed)) for seed in range(4)]
    with pytest.raises(ValueError, match="hold only 0–30 Hz, while the others have"):
        LunaTransformer(tiny).fit([*each, cut(rhythmic_raw(Y).filter(None, 30))])
