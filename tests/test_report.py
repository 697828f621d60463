"""The report, and the plots of a fitted model."""

import base64
import re
import runpy
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

from fusionitr import SCAF, InputError, make_report, read_table
from fusionitr.evaluation.results import Estimate
from fusionitr.plots import plot_paths, plot_tuning
from fusionitr.report import tables, text

ARMS = np.array(["$5 to $10", "<script>x</script>", "=1+1"])


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    arm, age = rng.choice(3, 150, p=[0.2, 0.3, 0.5]), rng.normal(60, 10, 150)
    y = (arm == 0) * (age - 60) / 2 + rng.normal(size=150)
    return {"X": pd.DataFrame({"<i>age</i>": age}), "y": y, "treatment": ARMS[arm]}


@pytest.fixture(scope="module")
def report(data):
    weight = np.resize([1, 2, 0], 150)
    return make_report(SCAF(random_state=0), **data, sample_weight=weight, folds=2, n_resamples=2)


def test_the_tables_equal_sums_over_the_repeated_rows(report, data):
    rows = data["X"].assign(y=data["y"], arm=data["treatment"])
    rows = rows.assign(given=report.model.predict(data["X"]))
    rows = rows.loc[rows.index.repeat(np.resize([1, 2, 0], 150))]
    arms = report.arms.set_index("arm")
    np.testing.assert_allclose(arms["mean_outcome"], rows.groupby("arm")["y"].mean())
    assert arms["rows"].to_dict() == rows["arm"].value_counts().to_dict()
    shares = rows["given"].value_counts(normalize=True).reindex(ARMS, fill_value=0)
    np.testing.assert_allclose(arms["recommended_share"], shares)
    means = rows.groupby(rows["given"].map(arms["group"]))[["<i>age</i>"]].mean()
    np.testing.assert_allclose(report.profiles, means)


def test_a_groups_stability_by_hand():
    arms = pd.DataFrame({"arm": list("abcd"), "group": [1, 2, 1, 1], "rows": 1})
    shares = [[1, 0.1, 0.9, 0.6], [0.1, 1, 0.4, 0.2], [0.9, 0.4, 1, 0.3], [0.6, 0.2, 0.3, 1]]
    groups = tables.groups(arms.assign(recommended_share=0.25), pd.DataFrame(shares))
    np.testing.assert_allclose(groups[["together", "with_others"]], [[0.6, 0.4], [np.nan, 0.4]])
    model = SimpleNamespace(thin_arms_=[])
    assert text.cautions(model, groups) == []
    assert text.cautions(model, groups.assign(together=[0.9, 0.4]))[0].endswith("resamples: 2.")


def test_the_page_needs_nothing_else_and_labels_stay_text(report):
    assert not re.search("<script|<i>age", report.html)
    assert not re.search("<script|<h1", report._repr_html_())
    links = re.findall(r'(?:src|href)="([^"]*)"', report.html)
    assert all(link.startswith("data:") for link in links)
    tree = ElementTree.fromstring(base64.b64decode(links[1].partition(",")[2]))
    assert set(ARMS) <= {node.text for node in tree.iter()}


@pytest.mark.parametrize(
    ("gain", "words"),
    [
        (Estimate(1, 0.1, 0.8, 1.2), "does better"),
        (Estimate(-1, 0.1, -1.2, -0.8), "does worse"),
        (Estimate(1, 1, -1, 3), "not shown to beat"),
        (Estimate(0, 0, 0, 0), "is the same as"),
        (Estimate(reason="no row received what the rule recommends"), "no row received"),
    ],
)
def test_the_verdict_follows_the_interval(report, gain, words):
    assert words in repr(replace(report, evaluation=replace(report.evaluation, gain=gain)))


def test_a_solver_that_stopped_early_is_never_shown_as_verified(report):
    stopped = replace(report.verification.solution, converged=False)
    failed = replace(report, verification=replace(report.verification, solution=stopped))
    assert "did NOT converge" in text.certificate(failed)
    assert "Do not rely on this fit" in failed.html
    assert "Passed" not in failed.html


def test_a_problem_too_large_to_check_is_inconclusive(data, monkeypatch):
    monkeypatch.setattr("fusionitr.report.analysis.MOST_CONIC_TERMS", 1)
    report = make_report(SCAF(n_groups=2), **data, folds=0, n_resamples=0)
    assert report.to_dict()["verification"]["verdict"] == "inconclusive"
    assert "too large for a conic solver" in repr(report)
    with pytest.raises(InputError, match="nothing was tuned"):
        plot_tuning(SCAF(lam=0.1).fit(**data))


def test_a_models_plots_mark_its_choice(report):
    model = report.model
    ring = plot_tuning(model).lines[-1].get_xydata().tolist()
    assert ring == model.tuning_.query("chosen")[["lam", "score"]].to_numpy().tolist()
    assert {ax.lines[0].get_xdata()[0] for ax in plot_paths(model)} == {model.lam_}
    pyplot.close("all")


def test_the_pdx_example_is_confirmed_by_clarabel(real_data, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["pdx.py", str(real_data / "pdx_crc"), "--out", str(tmp_path)])
    runpy.run_path(str(Path(__file__).parents[1] / "examples" / "pdx.py"))
    assert "agrees with clarabel" in capsys.readouterr().out
    joined = read_table(tmp_path / "pdx.csv")
    assert (joined.shape, joined["treatment"].nunique()) == ((804, 96), 20)
