"""``fit`` and ``demo``, from the file to the folder."""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest

from fusionitr import SCAF, cross_fitted_value, load_rule, read_table
from fusionitr.inference import patient_effects
from fusionitr.report import FILES, Report

ROLES = ("--outcome", "y", "--treatment", "arm")
ARMS = ["$5 to $10", "<b>x</b>", "=1+1", "NA", "None"]
GROUPS = [["$5 to $10", "=1+1"], ["<b>x</b>", "NA", "None"]]


@pytest.fixture
def trial():
    rng = np.random.default_rng(0)
    arm = rng.choice(5, 160, p=[0.15, 0.2, 0.3, 0.2, 0.15])
    age, dose = rng.normal(60, 10, 160).round(1), rng.normal(size=160).round(4)
    y = dose + np.isin(arm, [0, 2]) * (age - 60) / 2 + rng.normal(size=160) / 2
    return pd.DataFrame({"arm": np.array(ARMS)[arm], "age": age, "dose": dose, "y": y.round(4)})


@pytest.fixture
def fit(run, monkeypatch):
    """Fit a table or a file with no refits, and write the rule alone, which saves the drawing."""
    from fusionitr.files.rules import rule_bytes

    monkeypatch.setattr(Report, "files", lambda self: {"rule.json": rule_bytes(self.model)})

    def invoke(table, *arguments, status=0):
        if isinstance(table, pd.DataFrame):
            table.to_csv("trial.csv", index=False)
            table = "trial.csv"
        quick = ("--folds", 0, "--resamples", 0, "--out", "out", "--force", "--json")
        return run("fit", table, *ROLES, *quick, *arguments, status=status)

    return invoke


def recommended(run, table):
    table.to_csv("new.csv", index=False)
    rows = run("predict", "out", "new.csv", "--json")["recommendations"]
    return [row["recommended"] for row in rows]


def test_the_command_gives_what_python_gives_and_labels_stay_text(run, trial):
    trial.assign(patient=np.arange(160) + 1000).to_csv("trial.csv", index=False)
    printed = run("fit", "trial.csv", *ROLES, "--folds", 2, "--resamples", 2, "--out", "out")
    for line in (
        "age, dose (numbers)",
        "larger is better",
        "does better than",
        "proved by duality",
    ):
        assert line in printed
    assert "Left out 'patient'" in printed
    assert sorted(path.name for path in Path("out").iterdir()) == sorted(FILES)

    model = SCAF(random_state=0).fit(trial[["age", "dose"]], trial["y"], trial["arm"])
    assert model.groups_ == load_rule("out/rule.json").groups == GROUPS
    assert (
        recommended(run, trial[["dose", "age"]]) == model.predict(trial[["age", "dose"]]).tolist()
    )
    coefficients = read_table("out/coefficients.csv", labels="arm").set_index("arm")
    assert coefficients.index.tolist() == ARMS
    np.testing.assert_allclose(coefficients, model.coef_, rtol=1e-9)
    assert '"\'=1+1"' in Path("out/arms.csv").read_text()
    page = Path("out/report.html").read_text(encoding="utf-8")
    assert "&lt;b&gt;x&lt;/b&gt;" in page
    assert "<b>" not in page
    assert "fusionitr fit trial.csv --outcome y --treatment arm --folds 2 --resamples 2<" in page


def test_a_spreadsheet_gives_the_clean_files_rule(fit, trial):
    clean = fit(trial.replace({"None": "caf\xe9"}))
    untidy = trial.replace({"None": " caf\xe9 "}).rename(columns={"arm": "ARM ", "y": "Y"})
    text = "Trial 7;;;\r\n\r\n" + untidy.to_csv(sep=";", decimal=",", index=False) + ";;;\r\n"
    Path("saved.csv").write_bytes(text.encode("cp1252"))
    assert "--encoding cp1252" in fit("saved.csv", status=1)
    assert fit("saved.csv", "--encoding", "cp1252")["coefficients"] == clean["coefficients"]


def test_units_order_names_and_direction_change_nothing(run, fit, trial):
    fit(trial)
    before = recommended(run, trial)
    code = dict(zip(ARMS, [70, 3, 10, 500, 4], strict=True))
    other = trial.assign(arm=trial["arm"].map(code), age=trial["age"] * 1e-6, y=1e6 - trial["y"])
    result = fit(other[::-1], "--smaller-is-better")
    assert (result["groups"], result["smaller_is_better"]) == ([[3, 4, 500], [10, 70]], True)
    assert recommended(run, other) == [code[arm] for arm in before]


def test_thin_arms_and_idle_columns(fit, trial):
    trial.loc[0, "arm"] = "once"
    result = fit(trial.assign(same=7, again=trial["dose"], rare=np.arange(160) == 5))
    assert "Too few rows to place with confidence: once." in result["notes"]
    assert "same" not in result["modifiers"]
    assert result["verification"]["verdict"] == "passed"


def test_doubtful_labels_are_pointed_out(fit, trial):
    notes = fit(trial, "--groups", 2)["notes"]
    assert any("give --missing NA." in note for note in notes)
    dropped = fit(trial, "--missing", "NA", "--drop-missing", "--groups", 2)
    assert dropped["treatments"] == [arm for arm in ARMS if arm != "NA"]


@pytest.mark.parametrize(
    "pair", [("Lyon", "Lyon."), ("Lyon", "\uff2cyon"), ("St. Max", "St Max"), ("7", "07")]
)
@pytest.mark.parametrize("role", [(), ("--categorical", "site"), ("--subject", "site")])
def test_a_label_that_is_spelled_in_two_ways_stops_the_fit(fit, trial, pair, role):
    slipped = trial.assign(site=["Nice"] * 158 + list(pair))
    assert "Spell them alike" in fit(slipped, *role, status=1)


def test_more_columns_than_rows(fit, trial):
    genes = pd.DataFrame(np.random.default_rng(1).normal(size=(30, 40))).add_prefix("gene_")
    result = fit(trial[:30].join(genes), "--covariates", "age,gene_*")
    assert result["verification"]["verdict"] == "passed"
    assert np.isfinite(np.array(result["coefficients"]["rows"], dtype=float)).all()


def test_a_text_covariate_is_encoded_and_a_new_level_is_named(run, fit, trial):
    site = pd.cut(trial.pop("age"), [0, 55, 65, 200], labels=["lung", "skin", "colon"])
    assert fit(trial.assign(site=site))["modifiers"] == ["site"]
    Path("new.csv").write_text("site\nliver\n")
    assert "'liver'" in run("predict", "out", "new.csv", status=1)


def test_weights_repeat_and_delete_rows(fit, trial):
    trial = trial.assign(w=np.resize([1, 2, 0, 1], 160), id=np.arange(160))
    options = ("--subject", "id", "--covariates", "age,dose", "--groups", 2)
    weighted = fit(trial, "--weight", "w", *options)["coefficients"]["rows"]
    repeated = fit(trial.loc[trial.index.repeat(trial["w"])], *options)["coefficients"]["rows"]
    np.testing.assert_allclose(weighted, repeated, atol=1e-6)


def test_columns_that_are_no_covariates_are_left_out_with_the_reason(fit, trial):
    ratio = trial["arm"].map(dict(zip(ARMS, ["1", "2", "control", "3", "3"], strict=True)))
    more = {"row": np.arange(160), "PatID": 1, "ratio": ratio, "propensity": 0.2, "blank": None}
    trial.loc[3, "dose"] = np.nan
    result = fit(trial.assign(**more), "--drop-missing", "--published", "--groups", 2)
    unused = [column["column"] for column in result["columns"] if column["role"] == "not used"]
    assert unused == list(more)
    assert any("Dropped 1 of 160 rows" in note for note in result["notes"])
    assert (result["groups"], result["refitted"]) == (GROUPS, False)


@pytest.mark.parametrize(
    ("change", "options", "cause"),
    [
        ({}, ["--outcome", "yy"], "Did you mean 'y'"),
        ({}, ["--covariates", "age,dos"], "Did you mean 'dose'"),
        ({}, ["--covariates", "age,y"], "'y' is the outcome"),
        ({}, ["--treatment", "dose"], "few discrete values"),
        ({}, ["--groups", 9], "9 groups"),
        ({"arm": "a"}, [], "few discrete values"),
        ({"arm": ["Drug A", "drug a"] * 80}, [], "'Drug A'"),
        ({"arm": ["Drug A", "Drug  A"] * 80}, [], "'Drug A'"),
        ({"age": [np.nan, np.inf, 1, 2] * 40}, [], "'age' (80 rows)"),
        ({"y": ["1", "high", "2", "3"] * 40}, [], "row 3 holds 'high'"),
        ({"p": 0}, ["--propensity", "p"], "propensit"),
        ({"p": 20}, ["--propensity", "p"], "propensit"),
        ({"w": -1}, ["--weight", "w"], "negative"),
        ({"after": lambda t: t["y"] + t["age"]}, [], "given away by 'age', 'after'"),
        ({"y": lambda t: t["y"].clip(0), "any": lambda t: t["y"] > 0}, [], "given away by 'any'"),
        (
            {"y": lambda t: 1 * (t["y"] > 0), "well": lambda t: t["y"].map({0: "no", 1: "yes"})},
            [],
            "given away by 'well',",
        ),
        ({}, ["--covariates", ""], "--covariates names no column"),
    ],
)
def test_a_mistake_gets_one_message_and_writes_nothing(fit, trial, change, options, cause):
    assert cause in fit(trial.assign(**change), *options, status=1)
    assert not Path("out").exists()


def test_the_value_is_pythons_with_any_number_of_workers(fit, trial):
    options = ("--groups", 2, "--folds", 2, "--resamples", 2, "--seed", 3)
    with joblib.parallel_config("threading"):
        one, two = (fit(trial, *options, "--jobs", jobs) for jobs in (1, 2))
    assert one == two
    data = (trial[["age", "dose"]], trial["y"], trial["arm"])
    judged = cross_fitted_value(SCAF(n_groups=2, random_state=3), *data, cv=2, random_state=3)
    assert one["value"]["rule"]["estimate"] == pytest.approx(judged.value.estimate)


def test_tiny_estimated_propensities_are_reported(run, fit):
    rng = np.random.default_rng(0)
    x = rng.normal(size=1000)
    arm = np.argsort(np.argsort(x + rng.standard_t(2, 1000) / 10)) // 40
    pd.DataFrame({"arm": arm, "x": x, "y": rng.normal(size=1000)}).to_csv("t.csv", index=False)
    options = ("--covariates", "x", "--groups", 1, "--folds", 0, "--resamples", 0)
    printed = run("fit", "t.csv", *ROLES, *options)
    assert re.search(r"[1-9]\d* rows raised to .*; effective sample", " ".join(printed.split()))


def test_a_failed_check_is_shown_and_sets_the_exit_status(fit, trial, monkeypatch):
    monkeypatch.setattr("fusionitr.solvers.verdict.OBJECTIVE_GAP", -1.0)
    assert fit(trial, "--groups", 2, status=3)["verification"]["verdict"] == "failed"


def test_neither_the_input_nor_an_earlier_result_is_replaced(run, fit, trial):
    trial.to_csv("arms.csv", index=False)
    assert "is an input" in run("fit", "arms.csv", *ROLES, "--out", ".", "--force", status=1)
    quick = ("fit", "arms.csv", *ROLES, "--groups", 2, "--folds", 0, "--resamples", 0, "--json")
    assert [run(*quick)["folder"] for _ in range(2)] == ["arms-fit", "arms-fit-2"]
    assert "--force" in run(*quick, "--out", "arms-fit", status=1)


def test_killing_fit_as_it_writes_leaves_the_earlier_result(run, trial):
    trial.to_csv("trial.csv", index=False)
    Path("out").mkdir()
    for name in FILES:
        Path("out", name).write_text("earlier")
    script = (
        "import os; from fusionitr.cli import main; written = []\n"
        "os.fsync = lambda file: os._exit(9) if len(written) == 3 else written.append(file)\n"
        "main()"
    )
    options = "--groups 2 --folds 0 --resamples 0 --out out --force"
    assert python(script, "fit", "trial.csv", *ROLES, *options.split()).returncode == 9
    assert [Path("out", name).read_text() for name in FILES] == ["earlier"] * len(FILES)


def test_the_demo_finds_the_truth_and_its_last_command_runs(run):
    printed = run("demo", "--scenario", 1)
    assert "Groups              as found" in printed
    assert "Passed" in printed
    run(*shlex.split(printed.splitlines()[-1])[1:])
    assert len(read_table("recommendations.csv")) == 600


def test_help_loads_no_numerical_library():
    script = (
        "import json, sys; from fusionitr.cli import COMMANDS, main\n"
        "for name in ['--help', *COMMANDS]: main([name, '--help'], standalone_mode=False)\n"
        "print(json.dumps(list(sys.modules)))"
    )
    output = python(script).stdout
    assert "--outcome" in output
    heavy = {"numba", "cvxpy", "sklearn", "matplotlib", "pandas", "numpy"}
    assert not heavy & set(json.loads(output.splitlines()[-1]))


def python(script, *arguments):
    """Run a script in a new process that finds this copy of the package."""
    script = f"import sys; sys.path.insert(0, {str(Path(__file__).parents[2])!r})\n{script}"
    return subprocess.run(
        [sys.executable, "-c", script, *arguments], capture_output=True, text=True
    )


def test_a_slip_is_named_by_its_row_in_the_file(fit, trial):
    trial.loc[2, "age"], trial.loc[7, "y"] = np.nan, 25_000
    result = fit(trial, "--drop-missing")
    assert result["groups"] == GROUPS
    assert any("row 9 of the file" in note for note in result["notes"])


def test_predict_gives_pythons_intervals_and_stops_far_outside_the_fitted_range(run, fit, trial):
    fit(trial)
    options = ("--control", "NA", "--margin", 0.5, "--json")
    rows = pd.DataFrame(run("predict", "out", "trial.csv", *options)["recommendations"])
    expected = patient_effects(load_rule("out/rule.json"), trial, margin=0.5, control="NA")
    pd.testing.assert_frame_equal(rows[list(expected.to_frame())], expected.to_frame())
    trial.assign(age=12 * trial["age"]).to_csv("months.csv")
    assert "'age' was from" in run("predict", "out", "months.csv", status=1)
    assert run("predict", "out", "months.csv", "--extrapolate", "--json")["rows"] == 160


def test_censored_times_with_gaps_go_from_file_to_advice(run, fit, trial):
    rng = np.random.default_rng(1)
    arm = rng.choice(["new", "old"], 160)
    death, end = rng.exponential(np.where(arm == "new", 30, 5)), rng.uniform(10, 40, 160)
    trial = trial.assign(arm=arm, y=np.minimum(death, end), status=1 + (death <= end))
    trial.loc[::9, "age"] = np.nan
    fit(trial, "--event", "status", "--event-value", 2, "--horizon", 20, "--impute")
    assert load_rule("out/rule.json").link.horizon == 20
    assert recommended(run, trial) == ["new"] * 160
