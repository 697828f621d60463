import numpy as np
import pytest
from sklearn.model_selection import GroupKFold, KFold, PredefinedSplit, ShuffleSplit

from fusionitr.errors import InputError
from fusionitr.inputs.folds import make_folds, shuffled_rows, shuffled_subjects
from fusionitr.inputs.trial import as_trial

N = 240


@pytest.fixture(params=["continuous", "binary", "rounded"])
def data(request):
    rng = np.random.default_rng(0)
    y = {
        "continuous": rng.normal(size=N),
        "binary": rng.integers(2, size=N) * 1.0,
        "rounded": rng.integers(9, size=N) / 10 - rng.integers(9, size=N) / 10,
    }[request.param]
    X = np.column_stack([rng.integers(2, size=N), np.ones(N), rng.normal(size=N)])
    return X, y, rng.permutation(np.repeat(np.arange(5), [2, 38, 50, 50, 100]))


@pytest.mark.parametrize("clustered", [False, True])
def test_folds_ignore_order_units_shifts_and_names(data, clustered):
    X, y, arm = data
    rng = np.random.default_rng(1)
    subject, order = rng.integers(40, size=N), rng.permutation(N)
    trial = as_trial(X, y, arm, subject=subject if clustered else None)
    changed = as_trial(
        X[order] * [1e-6, 3, 1e6] + [0, 1e6, 1e6],
        y[order] * 7 + 1e6,
        np.array(list("edcba"))[arm[order]],
        subject=[f"s{99 - s}" for s in subject[order]] if clustered else None,
    )
    np.testing.assert_array_equal(make_folds(changed, 5, 3), make_folds(trial, 5, 3)[order])
    np.testing.assert_array_equal(order[shuffled_rows(changed, 3)], shuffled_rows(trial, 3))
    np.testing.assert_array_equal(shuffled_subjects(changed, 3), shuffled_subjects(trial, 3)[order])
    assert (make_folds(trial, 5, 4) != make_folds(trial, 5, 3)).any()


def test_identical_rows_are_spread_and_their_order_does_not_matter():
    rng = np.random.default_rng(2)
    rows = rng.integers(2, size=(N, 3))

    def contents(rows):
        folds = make_folds(as_trial(rows[:, :1], rows[:, 1], rows[:, 2]), 4, 0)
        return np.bincount(rows @ [1, 2, 4] + 8 * folds)

    np.testing.assert_array_equal(contents(rows), contents(rng.permutation(rows)))
    assert contents(rows).min() > 0


def test_folds_are_balanced_over_arms(data):
    folds = make_folds(as_trial(*data), 7, 0)
    counts = np.bincount(data[2] * 7 + folds, minlength=35).reshape(5, 7)
    assert np.ptp(counts, axis=1).max() == 1
    assert np.ptp(counts.sum(axis=0)) == 1


def test_subjects_stay_whole_and_few_subjects_give_fewer_folds(data):
    subject = np.arange(N) % 3
    folds = make_folds(as_trial(*data, subject=subject), 5, 0)
    assert len(set(zip(subject, folds, strict=True))) == 3
    assert set(folds) == {0, 1, 2}
    with pytest.raises(InputError, match="one subject"):
        make_folds(as_trial(*data, subject=np.zeros(N)))


def test_weights_are_repeated_or_deleted_rows(data):
    weight = np.random.default_rng(3).integers(3, size=N)
    rows = np.repeat(np.arange(N), weight)
    weighted = as_trial(*data, sample_weight=weight)
    repeated = as_trial(*(part[rows] for part in data), subject=rows)
    np.testing.assert_array_equal(
        np.repeat(make_folds(weighted, 5, 0), weight[weight > 0]), make_folds(repeated, 5, 0)
    )


def test_the_users_folds_count_the_rows_as_given(data):
    labels = np.arange(N) // 80
    weight = np.arange(N) % 4 > 0
    trial = as_trial(*data, sample_weight=weight)
    for cv in (labels, labels.astype(str), KFold(3).split(labels), PredefinedSplit(labels)):
        np.testing.assert_array_equal(make_folds(trial, cv), labels[weight])
    assert set(make_folds(as_trial(*data, subject=labels), GroupKFold(3))) == {0, 1, 2}


@pytest.mark.parametrize(
    ("cv", "message"),
    [
        (1, "at least 2"),
        (2.5, "cv must be a number of folds"),
        (np.zeros(N), "at least 2"),
        ([0, 1], "one value for each"),
        (KFold(3), "would leak"),
        (ShuffleSplit(3, random_state=0), "exactly once"),
        ([([0], [1])], "train on all rows"),
        ([([0], [N])], "rows below"),
    ],
)
def test_unusable_folds_are_refused(cv, message):
    trial = as_trial(np.ones((N, 1)), np.arange(N), np.arange(N) % 2, subject=np.arange(N) % 9)
    with pytest.raises(InputError, match=message):
        make_folds(trial, cv)
