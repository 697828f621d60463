"""Theorems 1 and 2 of Ma, Zeng and Liu (2022), numerically, in their three scenarios.

As in the theorems, the main effect and the modifiers are known and each column has norm sqrt(n).
Theorem 1 bounds the error of the oracle, least squares on the true groups. Theorem 2 says that the
fit equals the oracle with a chance that tends to 1, if the penalty is flat far from zero. MCP is;
the log penalty behind the paper's adaptive weights is not.
"""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib import pyplot as plt
from matplotlib.figure import Figure

from fusionitr import LeastSquares, solve
from fusionitr.datasets import make_scenario
from fusionitr.penalties import MCP, Log, PairwiseFusion
from fusionitr.plots.style import axes, colour
from validation.harness import Study, options
from validation.rivals import recovers

SIZES = (200, 400, 800, 1600, 3200, 6400, 12800)


def run(scenario: int, n: int, seed: int) -> dict[str, Any]:
    data = make_scenario(scenario, n, seed)
    X = np.column_stack([np.ones(n), data.X[data.modifiers]])
    scale = np.sqrt(np.mean(X**2, axis=0))
    X, y = X / scale, data.y - data.world.main_effect(data.X.to_numpy())
    loss = LeastSquares(X, y, data.treatment)
    oracle, smallest = np.empty((len(data.world.coef), X.shape[1])), np.inf
    for group in data.groups:
        rows = np.isin(data.treatment, group)
        oracle[np.array(group) - 1], *_, singular = np.linalg.lstsq(X[rows], y[rows])
        smallest = min(smallest, singular[-1] ** 2)
    error = np.abs(oracle - data.world.coef[:, : X.shape[1]] * scale).max()
    # phi_n, with c_1 = 1/2 for standard normal noise and C_1 N_min the least eigenvalue of H'H.
    bound = np.sqrt(2 * len(data.groups) * X.shape[1] * n * np.log(n)) / smallest
    row = {"scenario": scenario, "n": n, "oracle error": error, "bound": bound}
    row["within bound"] = error <= bound
    start = solve(loss, PairwiseFusion(), 0.0).coef
    for name, penalty, lam in [
        ("MCP", MCP(PairwiseFusion()), 3 * n**-0.25),
        ("log", Log(PairwiseFusion()), np.log(n) / n),
    ]:
        fit = solve(loss, penalty, lam, start=start)
        distance = np.abs(fit.coef - oracle[np.array(fit.treatments) - 1]).max()
        row[f"{name}: true groups"] = recovers(fit.groups, data)
        row[f"{name}: equals oracle"] = distance < 1e-6
        row[f"{name}: distance"] = distance
    return row


def rates(table: pd.DataFrame) -> pd.DataFrame:
    """The slope of each mean's logarithm against that of n."""
    logs = np.log(table[["oracle error", "bound", "log: distance"]])
    return logs.groupby("scenario").agg(
        lambda column: np.polyfit(np.log(column.index.get_level_values("n")), column, 1)[0]
    )


def figure(table: pd.DataFrame) -> Figure:
    figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.6), layout="constrained")
    for number in (1, 2, 3):
        part, shade = table.loc[number], colour(number - 1)
        axes(left).loglog(part["oracle error"], "o-", color=shade, label=f"Scenario {number}")
        left.loglog(part["bound"], "--", color=shade)
        axes(right).semilogx(part["MCP: equals oracle"], "o-", color=shade)
        right.semilogx(part["log: true groups"], ":", color=shade)
    left.set(xlabel="n", ylabel="largest error of a coefficient")
    left.set_title("Theorem 1: the oracle's error\n(dashed: its bound)", fontsize=10)
    right.set(xlabel="n", ylabel="share of runs", ylim=(-0.03, 1.03))
    right.set_title(
        "Theorem 2: MCP equals the oracle\n(dotted: the log penalty has its groups)", fontsize=10
    )
    figure.legend(loc="outside lower center", ncols=3, frameon=False)
    return figure


def main() -> None:
    args = options(__doc__).parse_args()
    study = Study.from_options("theorems", args)
    seeds, sizes = (range(3), SIZES[::3]) if args.quick else (range(10_000, 10_100), SIZES)
    tasks = [(number, n, seed) for number in (1, 2, 3) for n in sizes for seed in seeds]
    table = pd.DataFrame(study.run(run, tasks)).groupby(["scenario", "n"]).mean()
    study.table("theorems", table)
    study.table("rates", rates(table))
    study.figure("theorems", figure(table))


if __name__ == "__main__":
    main()
