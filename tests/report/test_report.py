"""The report's numbers, against sums over the rows and the public functions."""

import base64
import json
import re
import runpy
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pandas as pd
import pytest

from fusionitr import SCAF, InputError, make_report, read_table
from fusionitr.cli.options import echo_json
from fusionitr.evaluation.results import Estimate
from fusionitr.inference import compare_arms, compare_groups, patient_effects
from fusionitr.penalties import Trend
from fusionitr.report import tables, text

ARMS = np.array(["$5 to $10", "<script>x</script>", "=1+1"])
AGE, WEIGHT = "<i>age</i>", np.resize([1, 2, 0], 150)


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    arm, age = rng.choice(3, 150, p=[0.3, 0.3, 0.4]), rng.normal(60, 10, 150)
    y = (arm == 0) * (age - 60) / 2 + rng.normal(size=150)
    return {"X": pd.DataFrame({AGE: age}), "y": y, "treatment": ARMS[arm]}


@pytest.fixture(scope="module")
def report(data):
    options = {"control": ARMS[2], "margin": 5, "folds": 2, "n_resamples": 2}
    return make_report(SCAF(random_state=0), **data, sample_weight=WEIGHT, **options)


def pictures(report):
    found = re.findall(r'src="data:[^,]*,([^"]*)" alt="([^"]*)"', report.html)
    return {words: ElementTree.fromstring(base64.b64decode(svg)) for svg, words in found}


def test_the_tables_equal_sums_over_the_repeated_rows(report, data):
    rows = data["X"].assign(y=data["y"], arm=data["treatment"])
    rows = rows.assign(given=report.model.predict(data["X"]))
    rows = rows.loc[rows.index.repeat(WEIGHT)]
    arms = report.arms.set_index("arm")
    np.testing.assert_allclose(arms["mean_outcome"], rows.groupby("arm")["y"].mean())
    assert arms["rows"].to_dict() == rows["arm"].value_counts().to_dict()
    shares = rows["given"].value_counts(normalize=True).reindex(ARMS, fill_value=0)
    np.testing.assert_allclose(arms["recommended_share"], shares)
    means = rows.groupby(rows["given"].map(arms["group"]))[[AGE]].mean()
    np.testing.assert_allclose(report.profiles, means)


def test_the_comparisons_are_those_of_the_public_functions(report, data):
    arms = compare_arms(**data, sample_weight=WEIGHT, control=ARMS[2]).arms
    columns = ["difference", "lower", "upper", "p_value"]
    np.testing.assert_allclose(report.arms[columns], arms[columns])
    groups = compare_groups(report.model, **data, sample_weight=WEIGHT, margin=5)
    printed = report.to_dict()["comparison"]
    pd.testing.assert_frame_equal(printed["pairs"], groups.pairs)
    pd.testing.assert_frame_equal(printed["within"], groups.within)


def test_coefficients_and_their_intervals(report, data):
    table = report.coefficients[report.coefficients["arms"] == (ARMS[0],)].set_index("term")
    assert table.loc[AGE, "lower"] < 0.5 < table.loc[AGE, "upper"] < table.loc[AGE, "lower"] + 0.2
    average = pd.DataFrame({AGE: [np.average(data["X"][AGE], weights=WEIGHT)]})
    own = patient_effects(report.model, average, control=ARMS[2])
    expected = [part.loc[0, ARMS[0]] for part in (own.effect, own.lower, own.upper)]
    np.testing.assert_allclose(table.iloc[0, -3:].astype(float), expected, atol=1e-9)


def test_how_sure_a_group_is_by_hand():
    arms = pd.DataFrame({"arm": list("abcd"), "group": [1, 2, 1, 1], "rows": 1, "thin": False})
    arms = arms.assign(recommended_share=0.25, estimated_value=0.0)
    shares = [[1, 0.1, 0.9, 0.6], [0.1, 1, 0.4, 0.2], [0.9, 0.4, 1, 0.3], [0.6, 0.2, 0.3, 1]]
    groups = tables.groups(arms, pd.DataFrame(shares) / 2, pd.DataFrame(shares))
    np.testing.assert_allclose(groups[["together", "with_others"]], [[0.6, 0.4], [np.nan, 0.4]])
    np.testing.assert_allclose(groups["probability_together"], [0.3, np.nan])
    assert text.cautions(arms, groups) == []
    assert text.cautions(arms, groups.assign(together=[0.9, 0.4]))[0].endswith("resamples: 2.")


def test_the_page_needs_nothing_else_and_labels_stay_text(report):
    assert not re.search("<script|<i>age", report.html)
    assert not re.search("<script|<h1", report._repr_html_())
    assert all(link.startswith("data:") for link in re.findall('(?:src|href)="(.*?)"', report.html))
    assert set(ARMS) <= {node.text for node in pictures(report)["Dendrogram of the arms"].iter()}
    assert len(pictures(report)) == 5
    assert "1 covariate<" in report.html


def test_the_terminal_the_page_and_json_open_alike(report, capsys):
    echo_json(report.to_dict())
    summary = json.loads(capsys.readouterr().out)["summary"]
    assert summary["shown to be alike"].endswith("to within 5")
    assert summary["shown to differ"].startswith("$5 to $10 from {<script>x</script>, =1+1} (p <")
    assert all(words in " ".join(repr(report).split()) for words in summary.values())
    assert "<dd>$5 to $10 from {&lt;script&gt;" in report.html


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
    changed = replace(report, evaluation=replace(report.evaluation, gain=gain))
    assert words in text.verdict(changed)
    one_arm = replace(changed, arms=report.arms.assign(recommended_share=[1, 0, 0]))
    assert "to every one of these patients" in text.rule(one_arm)
    assert "single arm" not in text.verdict(one_arm)


def test_the_duality_gap_verifies_with_no_conic_solver(report):
    check = report.to_dict()["verification"]
    assert (check["verdict"], report.verification.references) == ("passed", ())
    assert check["duality_gap"] < 1e-8
    assert "The duality gap is" in report.html
    assert "posterior mean, which the check does not cover" in check["covers"]


def test_a_solver_that_stopped_early_is_never_shown_as_verified(report):
    stopped = replace(report.verification.solution, converged=False)
    failed = replace(report, verification=replace(report.verification, solution=stopped))
    assert repr(failed).startswith("The solver's answer failed its check. Do not rely on this fit.")
    assert "did not converge" in repr(failed)
    assert "Passed" not in repr(failed)


def test_a_slip_is_named_and_left_out_of_every_step(data):
    y, kept = np.where(np.arange(150) == 7, 1e6, data["y"]), np.arange(150) != 7
    report = make_report(SCAF(random_state=0), **data | {"y": y}, folds=2)
    assert f"position 7 ({data['treatment'][7]}, outcome 1,000,000)" in report.to_dict()["notes"][0]
    means = pd.Series(y[kept]).groupby(data["treatment"][kept]).mean()
    np.testing.assert_allclose(report.arms["mean_outcome"], means)
    assert abs(report.evaluation.value.estimate) < 10 > abs(report.arms["estimated_value"]).max()


def test_arms_may_be_true_and_false(data):
    treated = data["treatment"] == ARMS[0]
    report = make_report(
        SCAF(random_state=0), data["X"], data["y"], treated, control=False, folds=0
    )
    assert "arm False from arm True" in repr(report)


def test_regions_are_put_in_words():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"age": rng.choice([60, 70], 900), "site": rng.choice(["a", "a", "b"], 900)})
    barred = (X["age"] > 65) & (X["site"] == "a")
    arm = np.array(list("ABC"))[rng.integers(0, np.where(barred, 2, 3))]
    report = make_report(SCAF(random_state=0), X, rng.normal(size=900), arm, folds=0)
    [region] = report.regions.to_numpy().tolist()
    assert region == ["C", "age is above 65 and site is not b", pytest.approx(barred.mean())]
    assert "never gives C where age is above 65" in repr(report)
    assert any(note.startswith("Not compared") and note.endswith(": C.") for note in report.notes)


def test_a_rule_that_enters_a_gap_is_not_to_be_used():
    rng, late = np.random.default_rng(0), np.arange(600) >= 300  # when the best arm opened
    arm = rng.integers(0, 2 + late)
    X, y = rng.normal(size=(600, 1)), 2.0 * (arm == 2) + rng.normal(size=600)
    report = make_report(SCAF(random_state=0), X, y, arm, 1 / (2 + late), folds=2)
    np.testing.assert_allclose(report.arms["no_overlap_share"], [0, 0, 0.5])
    assert repr(report).startswith("Do not use this rule")
    assert "value is undefined: not identified" in text.verdict(report)


def test_a_penalty_that_fuses_no_arms_has_no_dendrogram(data):
    report = make_report(SCAF(Trend(list(ARMS)), lam=0.01, n_lams=3), **data, folds=0)
    assert "Degrees of freedom along the path" in pictures(report)
    assert "Dendrogram of the arms" not in pictures(report)
    assert report.files()["dendrogram.png"].startswith(b"\x89PNG")
    assert report.coefficients["lower"].isna().all()
    assert "The coefficients are this convex solution." in report.html


def test_no_setting_of_matplotlib_changes_the_files(report, monkeypatch):
    monkeypatch.setattr("matplotlib.pyplot.figure", None)  # as under a backend that is missing
    hostile = {"text.usetex": True, "figure.dpi": 1e5, "savefig.bbox": "tight", "font.size": 90}
    with matplotlib.rc_context(hostile):
        files = replace(report).files()
        assert matplotlib.rcParams["text.usetex"]
    assert files == report.files()


@pytest.mark.parametrize(
    ("options", "cause"), [({"control": "none"}, "control"), ({"margin": -1}, "margin must")]
)
def test_mistakes_are_refused_before_the_fit(data, options, cause):
    with pytest.raises(InputError, match=cause):
        make_report(SCAF(solver="unknown"), **data, **options)


def test_the_pdx_example_is_confirmed_by_clarabel(real_data, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["pdx.py", str(real_data / "pdx_crc"), "--out", str(tmp_path)])
    runpy.run_path(str(Path(__file__).parents[2] / "examples" / "pdx.py"))
    assert "agrees with clarabel" in capsys.readouterr().out
    joined = read_table(tmp_path / "pdx.csv")
    assert (joined.shape, joined["treatment"].nunique()) == ((804, 96), 20)
