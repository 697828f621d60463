"""The answers given to ``verify`` come from cvxpy problems written out here."""

from pathlib import Path

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest

ARMS = ["=1+1", "NA", "c"]
TRIAL = ("trial.csv", "--outcome", "y", "--treatment", "arm")


@pytest.fixture
def trial(run):
    rng = np.random.default_rng(0)
    arm = rng.choice(3, 60, p=[0.2, 0.3, 0.5])
    table = pd.DataFrame({"dose": rng.normal(size=60) * 30, "z": rng.normal(size=60)})
    table["y"] = 2 + table["z"] + (arm == 2) * table["dose"] / 20 + rng.normal(size=60)
    table = table.assign(arm=np.array(ARMS)[arm], w=rng.integers(1, 4, 60))
    table.to_csv("trial.csv", index=False)
    return table


def answer(trial, penalty, lam, weight=1.0, shared=False):
    """Write the optimum as R would: an unnamed first column, and rows in any order."""
    B, theta = cp.Variable((3, 2)), cp.Variable()
    X, weight = np.column_stack([np.ones(60), trial["dose"]]), np.ones(60) * np.asarray(weight)
    fitted = cp.sum(cp.multiply(X, B[[ARMS.index(arm) for arm in trial["arm"]]]), axis=1)
    residual = trial["y"].to_numpy() - fitted - shared * theta * trial["z"].to_numpy()
    objective = weight @ cp.square(residual) / (2 * weight.sum()) + lam * penalty(B)
    tight = dict.fromkeys(["tol_gap_abs", "tol_gap_rel", "tol_feas"], 1e-11)
    cp.Problem(cp.Minimize(objective)).solve("CLARABEL", **tight)
    table = pd.DataFrame(B.value, ARMS, ["(Intercept)", "Dose"])
    table.iloc[::-1, ::-1].to_csv("coef.csv")
    return table


def fusion(weights=(1, 1, 1)):
    pairs = list(zip(weights, [0, 0, 1], [1, 2, 2], strict=True))
    return lambda B: sum(w * cp.norm1(B[a] - B[b]) for w, a, b in pairs)


def test_an_optimum_passes_and_that_of_another_lambda_fails(run, trial):
    answer(trial, fusion(), 0.02)
    result = run("verify", *TRIAL, "--coef", "coef.csv", "--lam", 0.02, "--json")
    assert result["passed"]
    assert [row["solver"] for row in result["solvers"]] == ["given", "clarabel", "scs"]
    printed = run("verify", *TRIAL, "--coef", "coef.csv", "--lam", 0.01, status=3)
    assert "Failed: the objective is" in printed


def test_penalty_weights_row_weights_and_shared_columns(run, trial):
    answer(trial, fusion((3, 0, 0.5)), 0.02, trial["w"], shared=True)
    Path("pairs.csv").write_text("arm;c;NA;=1+1\nNA;0,5;0;3\n=1+1;0;3;0\nc;0;0,5;0\n")
    given = [*TRIAL, "--coef", "coef.csv", "--lam", 0.02, "--weight", "w", "--shared", "z"]
    assert "Passed" in run("verify", *given, "--penalty-weights", "pairs.csv")
    assert "Failed" in run("verify", *given, status=3)


@pytest.mark.parametrize(("name", "norm"), [("group-lasso", 2), ("group-lasso-inf", "inf")])
def test_group_lassos(run, trial, name, norm):
    answer(trial, lambda B: 2 * cp.norm(B[:, 1], norm), 0.5)
    Path("columns.csv").write_text("column,weight\ndose,2\nintercept,0\n")
    options = ["--penalty", name, "--penalty-weights", "columns.csv", "--lam", 0.5]
    assert "Passed" in run("verify", *TRIAL, "--coef", "coef.csv", *options)


@pytest.mark.parametrize(
    ("name", "size"),
    [("l2", cp.norm2), ("inf", cp.norm_inf), ("ridge", lambda gap: cp.sum_squares(gap) / 2)],
)
def test_other_fusions(run, trial, name, size):
    answer(trial, lambda B: sum(size(B[a] - B[a - 1]) for a in range(3)), 0.01)
    options = ["--penalty", f"fusion-{name}", "--lam", 0.01]
    assert "Passed" in run("verify", *TRIAL, "--coef", "coef.csv", *options)


@pytest.mark.parametrize(("y", "lam", "groups"), [(None, 0, 3), (None, 1e6, 2), (7, 0.1, 1)])
def test_ends_of_the_path_with_an_arm_that_no_weight_joins(run, trial, y, lam, groups):
    trial.assign(y=y or trial["y"]).to_csv("trial.csv", index=False)
    Path("pairs.csv").write_text(",=1+1,NA,c\n=1+1,0,2,0\nNA,2,0,0\nc,0,0,0\n")
    options = ["--covariates", "dose", "--penalty-weights", "pairs.csv", "--lam", lam, "--json"]
    result = run("verify", *TRIAL, *options)
    assert (result["passed"], result["solvers"][0]["groups"]) == (True, groups)


def test_without_coefficients_it_checks_fista(run, trial):
    result = run("verify", *TRIAL, "--covariates", "dose,z", "--json")
    assert (result["verdict"], result["solvers"][0]["solver"]) == ("passed", "fista")
    assert result["columns"] == ["intercept", "dose", "z"]


def test_intercepts_alone_at_lambda_zero_are_the_arms_means(run, trial):
    trial.groupby("arm")["y"].mean().rename("intercept").to_csv("coef.csv")
    assert "Passed" in run("verify", *TRIAL, "--coef", "coef.csv", "--lam", 0)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("arm,dose\nNA,1\nc,2\n", "no row '=1+1'"),
        ("arm,dose\nNA,1\nc,2\n=1+1,3\nc,4\n", "4 rows"),
        ("arm,doze\nNA,1\nc,2\n=1+1,3\n", "Did you mean 'dose'"),
        ("arm,dose\nNA,1\nc,\n=1+1,3\n", "missing"),
        ("dose\n1\n2\n3\n", "a column of labels"),
    ],
)
def test_a_table_that_does_not_suit_the_trial(run, trial, text, cause):
    Path("coef.csv").write_text(text)
    assert cause in run("verify", *TRIAL, "--coef", "coef.csv", "--lam", 1, status=1)
    assert "needs the --lam" in run("verify", *TRIAL, "--coef", "coef.csv", status=2)


@pytest.mark.parametrize(
    "options",
    [("--loss", "logistic"), ("--loss", "poisson", "--offset", "z"), ("--event", "died")],
    ids=["logistic", "poisson", "cox"],
)
def test_other_losses_are_verified_with_their_duality_gap(run, trial, options):
    trial.assign(y=1 * (trial["y"] > 2), died=1 * (trial["w"] > 1)).to_csv("trial.csv", index=False)
    result = run("verify", *TRIAL, "--covariates", "dose", *options, "--json")
    assert result["passed"]
    assert 0 < result["duality_gap"] < 1e-10


def test_an_option_of_another_loss_is_refused(run, trial):
    assert "--loss poisson" in run("verify", *TRIAL, "--offset", "z", status=2)
    assert "needs --event" in run("verify", *TRIAL, "--loss", "cox", status=2)
    assert "from 0 to 1" in run("verify", *TRIAL, "--loss", "logistic", status=1)
