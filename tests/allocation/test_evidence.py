from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats

from fusionitr.allocation import next_recruits, simulate_trial
from fusionitr.allocation.boundaries import EveryLook
from validation.recruitment_coverage import error_rates

report = partial(next_recruits, n=0, random_state=0)

pytestmark = pytest.mark.filterwarnings("error")

MEANS = pd.DataFrame([[0, 1, 0.4], [6, 0.5, 1]], ["mild", "severe"], ["a", "b", "c"])


@pytest.fixture(scope="module")
def log():
    return simulate_trial(MEANS, [[1, 9, 4], [16, 2, 25]], 300, runs=1, record=1).log()


def bayes_factor(t, freedom, size):
    """The noncentral t density, averaged over a normal effect, against the central one."""

    def weighted(effect):
        return stats.nct.pdf(t, freedom, effect * size**0.5) * stats.norm.pdf(effect, scale=0.5)

    return integrate.quad(weighted, -3, 3, points=[t / size**0.5])[0] / stats.t.pdf(t, freedom)


def test_the_boundary_is_where_the_bayes_factor_reaches_one_over_alpha():
    t = EveryLook().critical(0.01, 23.5, 7.0)
    assert bayes_factor(t, 23.5, 7.0) == pytest.approx(100, rel=1e-5)
    assert EveryLook().p_value(t, 23.5, 7.0) == pytest.approx(0.01)


@pytest.mark.parametrize("single_look", [False, True])
def test_intervals_match_a_hand_calculation(log, single_look):
    def moments(y):
        n = len(y)
        caution = min(1 + 2 / (n - 1) ** 0.5, 1.6) * (1 + 2 * abs(stats.skew(y)) / n**0.5)
        return y.mean(), (y.var(ddof=1) * caution) ** 0.5, n

    cells = {key: moments(y) for key, y in log.groupby(["subpopulation", "treatment"])["outcome"]}
    for row in report(log, level=0.9, single_look=single_look).differences.itertuples():
        one, two = (cells[row.subpopulation, arm] for arm in (row.treatment, row.versus))
        assert row.difference == pytest.approx(one[0] - two[0])
        for end in (row.lower, row.upper):
            t, p = stats.ttest_ind_from_stats(one[0] - end, *one[1:], *two, equal_var=False)
            if not single_look:
                v, n = np.array([[cell[1] ** 2 / cell[2], cell[2]] for cell in (one, two)]).T
                p = EveryLook().p_value(t, v.sum() ** 2 / (v**2 / (n - 1)).sum(), 1 / sum(1 / n))
            assert p == pytest.approx(0.1 / 6)


def test_a_leader_is_settled_when_its_interval_against_every_rival_excludes_the_margin(log):
    plan = report(log)
    assert plan.best["best"].iloc[1] == "a"
    assert plan.best["settled"].tolist() == [False, True]
    edge = report(log, level=plan.best["confidence"].iloc[1]).differences
    assert edge["lower"][3:5].min() == pytest.approx(0, abs=1e-6)
    mild = plan.differences[:3]
    leader = plan.best["best"].iloc[0]
    worst = max(
        [*-mild["lower"][mild["treatment"] == leader], *mild["upper"][mild["versus"] == leader]]
    )
    assert report(log, margin=1.001 * worst).best["settled"].all()
    assert not report(log, margin=0.999 * worst).best["settled"].all()

    mirrored = report(log.assign(outcome=-log["outcome"]), smaller_is_better=True)
    same = ["best", "runner_up", "confidence", "settled"]
    pd.testing.assert_frame_equal(mirrored.best[same], plan.best[same])
    np.testing.assert_allclose(mirrored.best["upper"], -plan.best["lower"])
    assert "smaller is better" in str(mirrored)


@pytest.mark.parametrize(("no", "yes"), [(0, 1), (False, True), (10, 30)])
def test_two_valued_outcomes_gain_one_outcome_of_each_kind(no, yes):
    rows = {"subpopulation": 1, "treatment": 8 * [10] + 8 * [30], "outcome": 4 * [yes] + 12 * [no]}
    best = report(pd.DataFrame(rows), single_look=True).best.iloc[0]
    v = 1.6 * np.array([0.5 * 0.5, 0.1 * 0.9]) / 10
    half = stats.t.ppf(0.975, 7 * v.sum() ** 2 / (v @ v)) * v.sum() ** 0.5
    assert (best["best"], best["runner_up"]) == (10, 30)
    expected = np.array([0.5, 0.4 - half, 0.4 + half]) * (yes - no)
    assert best[["difference", "lower", "upper"]].tolist() == pytest.approx(expected)


@pytest.mark.parametrize("outcomes", ["normal", "lognormal", "binary"])
def test_looking_after_every_patient_seldom_settles_a_tie(outcomes):
    rates = error_rates(outcomes, np.full((1, 2), 0.5), np.array([[1, 3]]), 250, 400, seed=3)
    assert max(rates["wrongly settled"], rates["an interval missed"]) <= 0.05
    assert rates["single look, used throughout"] > 0.15
