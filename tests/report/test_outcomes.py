"""Responses, counts and censored times, against statsmodels and lifelines."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from lifelines import CoxPHFitter, KaplanMeierFitter
from lifelines.utils import restricted_mean_survival_time
from scipy import stats

from fusionitr import SCAF, make_report
from fusionitr.inputs.trial import as_trial
from fusionitr.report.ratios import arm_ratios

N = 400


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(0)
    arm, age = rng.choice(3, N, p=[0.3, 0.3, 0.4]), rng.normal(60, 10, N)
    risk = np.exp((arm == 1) * (0.7 + (age - 60) / 10))
    time, end = rng.exponential(1 / risk), rng.uniform(0.5, 3, N)
    table = {"arm": arm, "age": age, "time": np.minimum(time, end), "event": time < end}
    table |= {"response": rng.random(N) < risk / (1 + risk), "count": rng.poisson(risk * end)}
    table |= {"exposure": end, "centre": rng.integers(0, 25, N), "weight": rng.uniform(1, 2, N)}
    return pd.DataFrame(table)


def log_ratio(rows, y, **more):
    """Of arm 1 against arm 0, with its standard error before the small-sample factors."""
    trial = as_trial(rows[["age"]], rows[y], rows["arm"], subject=rows["centre"], **more)
    ratio, _, upper = np.log(arm_ratios(trial, rows["weight"].to_numpy(), 0, False).iloc[1])
    return ratio, (upper - ratio) / stats.t.isf(0.025 / 2, 24) / np.sqrt(25 / 24)


@pytest.mark.filterwarnings("ignore:cov_type not fully supported")
@pytest.mark.parametrize("y", ["response", "count"])
def test_odds_and_rate_ratios(rows, y):
    two = rows[rows["arm"] < 2]
    given, theirs = {}, {"family": sm.families.Binomial()}
    if y == "count":
        given = {"exposure": rows["exposure"]}
        theirs = {"family": sm.families.Poisson(), "exposure": two["exposure"]}
    model = sm.GLM(two[y] * 1.0, sm.add_constant(two["arm"]), var_weights=two["weight"], **theirs)
    fit = model.fit(cov_type="cluster", cov_kwds={"groups": two["centre"], "use_correction": False})
    expected = fit.params["arm"], fit.bse["arm"]
    np.testing.assert_allclose(log_ratio(rows, y, **given), expected, rtol=1e-6)


def test_hazard_ratios(rows):
    two = rows.loc[rows["arm"] < 2, ["arm", "time", "event", "centre", "weight"]]
    options = {"weights_col": "weight", "cluster_col": "centre", "robust": True}
    fit = CoxPHFitter().fit(two, "time", "event", **options, fit_options={"precision": 1e-10})
    expected = fit.params_["arm"], fit.standard_errors_["arm"]
    np.testing.assert_allclose(log_ratio(rows, "time", event=rows["event"]), expected, rtol=1e-4)


def test_weights_act_as_repeated_rows_and_an_arm_with_no_events_has_no_ratio(rows):
    rows = rows.assign(times=np.resize([1, 3], N), event=rows["event"] & (rows["arm"] < 2))

    def ratios(part, weight):
        trial = as_trial(
            part[["age"]], part["time"], part["arm"], None, None, weight, event=part["event"]
        )
        return arm_ratios(trial, trial.weight, 0, False)

    weighted = ratios(rows, rows["times"])
    pd.testing.assert_frame_equal(
        weighted, ratios(rows.loc[rows.index.repeat(rows["times"])], None)
    )
    assert weighted["ratio"].isna().tolist() == [True, False, True]


def report_of(rows, y, model=None, **more):
    model = model or SCAF(random_state=0)
    return make_report(model, rows[["age"]], rows[y], rows["arm"], control="0", folds=0, **more)


def test_a_report_on_survival(rows):
    report = report_of(rows, "time", SCAF(horizon=2, random_state=0), event=rows["event"])
    curves = [KaplanMeierFitter().fit(own["time"], own["event"]) for _, own in rows.groupby("arm")]
    expected = [restricted_mean_survival_time(curve, 2) for curve in curves]
    np.testing.assert_allclose(report.arms["mean_outcome"], expected)
    assert report.arms["events"].tolist() == rows.groupby("arm")["event"].sum().tolist()
    for words in (
        "Survival curves by group",
        "Hazard ratio",
        "mean survival up to 2",
        "age, per 10",
    ):
        assert words in report.html
    [slope] = report.coefficients.query("term == 'age' and estimate > 1.5").itertuples()
    assert (slope.arms, slope.per) == ((1,), 10)
    assert slope.lower < np.e < slope.upper


def test_a_report_on_counts_has_rates(rows):
    report = report_of(rows, "count", exposure=rows["exposure"])
    totals = rows.groupby("arm")[["count", "exposure"]].sum()
    np.testing.assert_allclose(report.arms["mean_outcome"], totals["count"] / totals["exposure"])
    assert "Rate ratio" in repr(report)
