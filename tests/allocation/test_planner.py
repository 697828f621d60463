from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from fusionitr import InputError
from fusionitr.allocation import next_recruits, simulate_trial
from fusionitr.allocation.policies import POLICIES
from validation.recruitment_coverage import coverage

recruit = partial(next_recruits, random_state=0)

pytestmark = pytest.mark.filterwarnings("error")

LABELS = {"subpopulations": ["NA", "<b>x</b>"], "treatments": ["=1+1", "None", "$5 to $10"]}
MEANS = pd.DataFrame([[0, 1, 0.4], [2, 0.5, 1]], *LABELS.values())
VARIANCES = [[1, 9, 4], [16, 2, 25]]


@pytest.fixture(scope="module")
def log():
    return simulate_trial(MEANS, VARIANCES, 150, runs=1, record=1).log().iloc[:, :3]


@pytest.mark.parametrize(
    ("policy", "batch", "delay"), [*((p, 1, 0) for p in POLICIES), ("optimistic", 4, 7)]
)
def test_planner_gives_the_simulators_probabilities_row_by_row(policy, batch, delay):
    given = {"policy": policy, "margin": 0.5, "prevalence": [1, 3], "caps": {"<b>x</b>": 36}}
    given |= {"budget": 64, "smaller_is_better": True}
    result = simulate_trial(MEANS, VARIANCES, runs=5, batch=batch, delay=delay, record=3, **given)
    for t in range(64):
        so_far = result.log(2)[:t].copy()
        so_far.loc[max(t // batch * batch - delay, 0) :, "outcome"] = np.nan
        plan = recruit(so_far, **LABELS, **given)
        np.testing.assert_allclose(plan.probabilities[0], result.probabilities[2, t], atol=1e-13)


def test_every_arm_keeps_its_floor_from_the_first_patient_on():
    chances = simulate_trial(MEANS, VARIANCES, 150, runs=30, record=30).probabilities
    offered = chances.sum(axis=3, keepdims=True)
    assert (chances >= offered * 0.4 / 3 - 1e-15).all()
    assert recruit(None, 60, **LABELS).recruits["treatment_probability"].min() >= 0.4 / 3 - 1e-15


def test_a_batch_equals_single_recruits_and_leaves_the_log_alone(log):
    before = log.copy()
    batch = recruit(log, 12, random_state=7).recruits
    pd.testing.assert_frame_equal(log, before)
    for t in range(12):
        single = recruit(pd.concat([log, batch[:t]]), random_state=7).recruits
        assert single.iloc[0].tolist() == batch.iloc[t].tolist()
    assert not recruit(log, 12, random_state=8).recruits.equals(batch)


def test_one_seed_draws_afresh_for_every_patient():
    recruits = recruit(None, 1230, policy="random", **LABELS).recruits
    assert stats.chisquare(recruits[30:].value_counts(["subpopulation", "treatment"])).pvalue > 0.01


@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_units_shifts_and_row_order_change_nothing(log, scale):
    moved = log.assign(outcome=(log["outcome"] + 1e6) * scale).sample(frac=1, random_state=0)
    plain, other = recruit(log, 10), recruit(moved, 10)
    pd.testing.assert_frame_equal(plain.recruits, other.recruits)
    np.testing.assert_allclose(other.best["lower"], plain.best["lower"] * scale, rtol=1e-6)


def test_report_matches_a_hand_calculation(log):
    plan = recruit(log, 0, level=0.9, **LABELS)
    cells = {key: rows.to_numpy() for key, rows in log.groupby(list(log.columns[:2]))["outcome"]}
    moments = {
        key: (y.mean(), y.std(ddof=1) * min(1 + 2 / (len(y) - 1) ** 0.5, 1.6) ** 0.5, len(y))
        for key, y in cells.items()
    }
    for row in plan.differences.itertuples():
        one, two = (moments[row.subpopulation, arm] for arm in (row.treatment, row.versus))
        assert row.difference == pytest.approx(one[0] - two[0])
        for end in (row.lower, row.upper):
            test = stats.ttest_ind_from_stats(one[0] - end, *one[1:], *two, equal_var=False)
            assert test.pvalue == pytest.approx(0.1)
    for row in plan.best.itertuples():
        mean, sd, n = np.array([moments[row.subpopulation, arm] for arm in MEANS]).T
        assert [row.best, row.runner_up] == MEANS.columns[np.argsort(-mean)[:2]].tolist()
        draws = np.random.default_rng(0).normal(mean, sd / n**0.5, (100_000, 3))
        assert row.confidence == pytest.approx((draws.argmax(1) == mean.argmax()).mean(), abs=0.006)
    mirrored = recruit(log.assign(outcome=-log["outcome"]), smaller_is_better=True, **LABELS)
    assert mirrored.best["best"].equals(plan.best["best"])
    np.testing.assert_allclose(mirrored.best["difference"], -plan.best["difference"])
    assert "smaller is better" in str(mirrored)


@pytest.mark.parametrize(("no", "yes"), [(0, 1), (False, True), (10, 30)])
def test_two_valued_outcomes_get_the_agresti_caffo_interval(no, yes):
    rows = {"subpopulation": 1, "treatment": 8 * [10] + 8 * [30], "outcome": 4 * [yes] + 12 * [no]}
    best = recruit(pd.DataFrame(rows)).best.iloc[0]
    half = stats.norm.ppf(0.975) * (0.5 * 0.5 / 10 + 0.1 * 0.9 / 10) ** 0.5
    assert (best["best"], best["runner_up"]) == (10, 30)
    expected = np.array([0.5, 0.4 - half, 0.4 + half]) * (yes - no)
    assert best[["difference", "lower", "upper"]].tolist() == pytest.approx(expected)


@pytest.mark.parametrize("outcomes", ["normal", "exponential", "binary"])
def test_intervals_cover_under_adaptive_sampling(outcomes):
    means = np.array([[0.1, 0.3], [0.9, 0.5]])
    table = coverage(outcomes, means, per_cell=30, runs=1500)
    assert table["coverage"].min() >= 0.92
    assert table["width"].max() <= 1.3


@pytest.mark.parametrize("outcome", [[np.nan] * 4, [5.0, None, None, None], [5.0] * 4])
def test_too_little_evidence_is_reported_as_unknown(outcome):
    rows = pd.DataFrame({"subpopulation": "x", "treatment": list("abab"), "outcome": outcome})
    plan = recruit(rows, 20, subpopulations=["x", "y"])
    assert plan.best[["lower", "upper", "confidence"]].isna().all(axis=None)
    assert plan.best["best"].iloc[1] is None
    assert "nan" not in str(plan).lower()


def test_only_available_subpopulations_with_room_are_chosen(log):
    assert set(recruit(log, 5, available="NA").recruits["subpopulation"]) == {"NA"}
    cap = {"<b>x</b>": (log["subpopulation"] != "NA").sum() + 2}
    assert (recruit(log, 40, caps=cap).recruits["subpopulation"] != "NA").sum() == 2


@pytest.mark.parametrize(
    ("label", "is_slip"),
    [("placbo", True), ("placebo.", True), ("\uff50lacebo", True), ("treatment_c", False)],
)
def test_a_slip_of_the_keyboard_does_not_become_an_arm(label, is_slip):
    arms = [*6 * ["placebo", "treatment_b"], label]
    rows = pd.DataFrame({"subpopulation": "all", "treatment": arms, "outcome": range(13)})
    if is_slip:
        with pytest.raises(InputError, match=r"patient 13 .* Is it 'placebo'"):
            recruit(rows)
    plan = recruit(rows, treatments=arms[-3:] if is_slip else None)
    assert plan.probabilities[0, 0].tolist() == pytest.approx([0.4 / 3, 0.4 / 3, 0.6 + 0.4 / 3])


def test_unused_levels_are_not_arms(log):
    coded = log.astype({"treatment": pd.CategoricalDtype([*LABELS["treatments"], "unused"])})
    pd.testing.assert_frame_equal(recruit(coded, 3).recruits, recruit(log, 3).recruits)


@pytest.mark.parametrize(
    ("columns", "given", "message"),
    [
        ({"outcome": np.inf}, {}, "'inf' for patient 1"),
        ({"outcome": "high"}, {}, "'high' for patient 1"),
        ({"treatment": None}, {}, "missing in 150"),
        ({"treatment": "a"}, {}, "at least two"),
        ({"treatment": 75 * ["Drug", "drug"]}, {}, "differ only in case"),
        ({"subpopulation": np.arange(150)}, {}, "few discrete values"),
        ({}, {"outcome": "y"}, "no column 'y'"),
        ({}, {"treatments": ["=1+1", "None"]}, r"'\$5 to \$10', which is not among"),
        ({}, {"subpopulations": ["NA", "NA"]}, "named twice"),
        ({}, {"budget": 150}, "room for 0 more"),
        ({}, {"budget": 20}, "minimum is 30"),
        ({}, {"caps": 10}, "room for 0 more"),
        ({}, {"available": ["old"]}, "'old'"),
        ({}, {"n": 10**6}, "limit"),
        ({}, {"n": 10**4, "subpopulations": [*MEANS.index, *range(400)]}, "recruits times cells"),
        ({}, {"level": 95}, "below 1"),
    ],
)
def test_mistakes_are_named(log, columns, given, message):
    with pytest.raises(InputError, match=message):
        recruit(log.assign(**columns), **given)
