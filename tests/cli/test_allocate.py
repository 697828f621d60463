from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from fusionitr import read_table, save_rule
from fusionitr.allocation import Pilot, next_recruits
from fusionitr.inputs.covariates import Encoder
from fusionitr.rule import Rule

ARMS = ["=1+1", "NA", "a, b"]
COLUMNS = ("--subpopulation", "stage", "--treatment", "arm", "--outcome", "y")


@pytest.fixture
def log(run):
    rng = np.random.default_rng(0)
    columns = {"subpopulation": rng.choice([2, 10], 90), "treatment": rng.choice(ARMS, 90)}
    table = pd.DataFrame(columns | {"outcome": rng.normal(size=90).round(2)})
    table.to_csv("old.csv", index=False)
    table.loc[87:, "outcome"] = np.nan
    table.to_csv("log.csv", index=False)
    return table


def test_the_command_is_the_python_planner_and_leaves_the_log_alone(run, log):
    before = Path("log.csv").read_bytes()
    result = run("allocate", "log.csv", "-n", 6, "--seed", 3, "--cap", "2=200", "--json")
    plan = next_recruits(log, 6, random_state=3)
    assert result["recruits"] == plan.recruits.to_dict("records")
    assert result["best"] == plan.best.to_dict("records")
    assert result["probabilities"] == plan.probabilities.tolist()
    assert str(plan) in run("allocate", "log.csv", "-n", 6, "--seed", 3)
    assert "is an input" in run("allocate", "log.csv", "--out", "log.csv", "--force", status=1)
    assert Path("log.csv").read_bytes() == before


def test_without_a_seed_draws_cannot_be_foreseen_but_can_be_reproduced(run, log):
    first, second = (run("allocate", "log.csv", "-n", 6, "--json") for _ in range(2))
    assert first["seed"] != second["seed"]
    assert run("allocate", "log.csv", "-n", 6, "--json", "--seed", first["seed"]) == first


@pytest.mark.parametrize("content", ["", "\n", "Stage,Arm,Y", "stage;arm;y\r\n"])
def test_a_trial_starts_from_an_empty_log(run, content):
    Path("log.csv").write_text(content)
    assert "--subpopulations" in run("allocate", "log.csv", *COLUMNS, status=1)
    labels = ("--subpopulations", "1,2", "--treatments", '=1+1, NA, "a, b"')
    result = run(
        "allocate",
        "log.csv",
        *COLUMNS,
        *labels,
        "-n",
        30,
        "--seed",
        0,
        "--out",
        "next.csv",
        "--json",
    )
    assert result["probabilities"][0] == 2 * [3 * [pytest.approx(1 / 6)]]
    assert set(read_table("next.csv", ["arm"])["arm"]) == set(ARMS)
    assert result["best"][0]["best"] is None


def test_logs_as_people_save_them_give_the_same_recruits(run, log):
    expected = run("allocate", "log.csv", "-n", 5, "--seed", 0, "--json")
    theirs = log.set_axis(["Stage ", "ARM", "y"], axis=1).assign(note="seen")
    text = theirs.to_csv(sep=";", decimal=",", index=False, na_rep="pending")
    Path("semicolons.csv").write_text(f"Our trial\n\n{text}\n;;;\n", "utf-8-sig", newline="\r\n")
    theirs.to_parquet("log.parquet")
    for name in ("semicolons.csv", "log.parquet"):
        assert run("allocate", name, *COLUMNS, "-n", 5, "--seed", 0, "--json") == expected


def test_a_saved_rule_gives_the_groups_and_the_direction(run, log):
    coef, ones = np.array([[1.1, 0.9], [-2, -2], [0.9, 1.1]]), np.ones(3)
    rule = Rule(Encoder(["x"], {}), ARMS, coef, np.array([0, 1, 0]), ones / 3, np.arange(3), True)
    save_rule(rule, "fit/rule.json")
    design = run(
        "allocate", "old.csv", "--follow-up", "--rule", "fit", "--half-width", 0.4, "--json"
    )
    old = pd.read_csv("old.csv", keep_default_na=False)
    plan = Pilot(**old, groups=[["=1+1", "a, b"], ["NA"]]).plan(half_width=0.4)
    assert [row["patients"] for row in design["design"]] == plan.counts.ravel().tolist()
    assert 0.39 < design["half_width"] <= 0.4
    running = run("allocate", "log.csv", "--rule", "fit/rule.json", "-n", 4, "--seed", 0, "--json")
    assert running["smaller_is_better"]
    assert all(row["treatment"] in running["groups"][row["group"]] for row in running["recruits"])


def test_a_follow_up_takes_costs_and_caps_and_drops_rows_only_on_request(run, log):
    asked = ("allocate", "log.csv", "--follow-up", "--budget", 500)
    asked += ("--cost", "=1+1=3", "--cap", "10=40")
    assert "--drop-missing" in run(*asked, status=1)
    assert "dropped 3" in run(*asked, "--drop-missing", "--out", "design.csv")
    plan = Pilot(**log.dropna()).plan(500, costs=[3, 1, 1], caps={10: 40})
    assert read_table("design.csv")["patients"].tolist() == plan.counts.ravel().tolist()


@pytest.mark.parametrize(
    ("row", "arguments", "message"),
    [
        ("2,,1", [], "row 92 has no treatment"),
        ("2,NA,high", [], "row 92 holds 'high'"),
        ("2,NA,inf", [], "finite"),
        ("2,NA,-999", [], "--missing -999"),
        ("2,na,1", [], "differ only in case"),
        ("", ["--outcome", "outcom"], "Did you mean 'outcome'"),
        ("", ["--outcome", "treatment"], "different columns"),
        ("", ["--subpopulations", "2,3"], "has 10, which is not among"),
        ("", ["--policy", "best"], "no policy 'best'"),
        ("", ["--budget", 90], "room for 0 more"),
        ("", ["--cap", "2"], "equals sign"),
        ("", ["--follow-up", "--drop-missing"], "needs one of --budget"),
        ("", ["--follow-up", "--drop-missing", "--budget", 20], "minimum is 30"),
        ("", ["--rule", "log.csv"], "of another kind"),
    ],
)
def test_mistakes_get_one_message(run, log, row, arguments, message):
    Path("log.csv").write_text(Path("log.csv").read_text() + row)
    assert message in run("allocate", "log.csv", *arguments, status=1)


def test_an_option_of_the_other_mode_is_not_ignored(run, log):
    assert "needs --follow-up" in run("allocate", "log.csv", "--half-width", 1, status=2)
    assert "no use" in run("allocate", "old.csv", "--follow-up", "-n", 3, status=2)


def test_a_label_that_may_mean_missing_is_pointed_out(run, log):
    assert "In 'treatment', 'NA' was read as a label" in run("allocate", "log.csv", "--seed", 0)


def test_a_repeated_record_stops_both_modes(run, log):
    table = log.assign(record_id=range(90))[:87]
    pd.concat([table, table[:20]]).to_csv("twice.csv", index=False)
    assert "'record_id' repeats in 20" in run("allocate", "twice.csv", status=1)
    assert "'record_id'" in run("allocate", "twice.csv", "--follow-up", "--budget", 99, status=1)
    table.rename(columns={"record_id": "code"}).assign(patient=1).to_csv("once.csv", index=False)
    assert run("allocate", "once.csv", "--id", "Code", "--json")["recruits"]


def test_least_shares_and_ratios_reach_the_planner_and_the_design(run, log):
    plan = run("allocate", "log.csv", "-n", 9, "--least-share", "NA=0.5", "--json")
    chances = np.array(plan["probabilities"])
    assert (chances[..., 1] >= 0.5 * chances.sum(axis=2) - 1e-12).all()
    ratios = ("--ratio", "NA=2", "--ratio", "=1+1=1", "--ratio", "a, b=1")
    design = run("allocate", "old.csv", "--follow-up", "--budget", 400, *ratios, "--json")
    counts = np.reshape([row["patients"] for row in design["design"]], (2, 3))
    assert np.abs(counts - counts.sum(axis=1, keepdims=True) * [0.25, 0.5, 0.25]).max() < 1
