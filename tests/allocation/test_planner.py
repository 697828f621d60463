from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from fusionitr import SCAF, InputError
from fusionitr.allocation import next_recruits, simulate_trial
from fusionitr.allocation.policies import POLICIES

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
    [("placbo", True), ("Placeboo", True), ("treatment_c", False)],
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
        ({"treatment": 75 * ["drug", "\uff44rug."]}, {}, "differ only in case"),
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


@pytest.mark.parametrize("policy", ["optimistic", "areoa", "random"])
def test_the_order_of_the_lists_changes_no_assignment(log, policy):
    turned = {name: labels[::-1] for name, labels in LABELS.items()}
    for rows in (None, log):
        plain, other = (recruit(rows, 50, policy=policy, **lists) for lists in (LABELS, turned))
        pd.testing.assert_frame_equal(plain.recruits, other.recruits)
        np.testing.assert_allclose(plain.probabilities, other.probabilities[:, ::-1, ::-1])
    pd.testing.assert_frame_equal(plain.recruits, recruit(log, 50, policy=policy).recruits)


def test_neither_the_order_of_groups_nor_the_type_of_labels_changes_an_assignment():
    def arms(groups, subpopulations):
        recruits = recruit(None, 40, groups=groups, subpopulations=subpopulations).recruits
        return recruits[["subpopulation", "treatment"]].astype(str).to_numpy().tolist()

    assert arms([[2, 30], [10], [4, 5]], [9, 11]) == arms(
        [["5", "4"], ["30", "2"], ["10"]], ["11", "9"]
    )


def test_a_seed_gives_the_same_assignments_in_every_version():
    plan = next_recruits(None, 24, subpopulations=[0], treatments=list("abc"), random_state=8141)
    assert "".join(plan.recruits["treatment"]) == "abcbabccabbccbaacabcaaab"


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda x: pd.concat([x, x[:1].assign(outcome=9.0)]).rename(columns={"n": "ID"}), "'ID'"),
        (lambda x: pd.concat([x, x[7:8]]), "'n' included; the first is patient 151"),
        (lambda x: pd.concat([x, x[:20]]).drop(columns="n"), "20 of the log's 170 rows"),
    ],
)
def test_a_record_that_appears_twice_is_refused(log, spoil, message):
    with pytest.raises(InputError, match=message):
        recruit(spoil(log.assign(n=[f"R-{k:03}" for k in range(150)])))


def test_rows_that_are_alike_by_chance_are_different_patients(log):
    binary = log.assign(outcome=log["outcome"] > 1, site_id=np.arange(150) % 4)
    pending = pd.concat([log, recruit(log, 30).recruits.iloc[:, :2]])
    assert recruit(binary).so_far["patients"].sum() == 150
    assert recruit(pending).so_far["patients"].sum() == 180
    numbered_by_site = log.assign(patient=np.arange(150) % 50, code=range(150))
    assert recruit(numbered_by_site, identifier="code").so_far["patients"].sum() == 150


def test_the_logged_probabilities_keep_a_fit_from_taking_drift_for_an_effect():
    clock = iter(range(900))

    def drifting(rng, subpopulation, arm):
        """The arms are equal, but arm 1 grows noisy, and so is favoured, just as outcomes rise."""
        late = next(clock) >= 450
        return 2 * late + rng.normal(size=len(arm)) * np.where(arm == late, 3, 1)

    log = simulate_trial(np.zeros((2, 2)), 1, 900, runs=1, record=1, outcomes=drifting).log()
    X = log[["subpopulation"]].astype(str)

    def effect(propensity):
        model = SCAF(random_state=0).fit(X, log["outcome"], log["treatment"], propensity)
        return abs(np.diff(model.predict_outcome(X)).mean())

    assert effect(log["treatment_probability"]) < 0.3
    assert effect(None) > 0.5
