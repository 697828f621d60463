"""The data on which paths are timed, and what equal accuracy means."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fusionitr import LeastSquares, solve
from fusionitr.losses import Loss
from fusionitr.penalties import PairwiseFusion, Penalty
from fusionitr.solvers.problem import Problem
from fusionitr.solvers.verification import OBJECTIVE_GAP
from validation.harness import DATA

PDX = DATA / "pdx_crc"


class Data(NamedTuple):
    """The arguments of ``LeastSquares``. The first column of ``X`` is the intercept."""

    X: np.ndarray
    y: np.ndarray
    treatment: np.ndarray

    @property
    def size(self) -> str:
        return f"n={len(self.y):,} M={self.treatment.max() + 1} d={self.X.shape[1]}"


def simulated(n: int, arms: int, columns: int, correlation: float = 0.0, seed: int = 7001) -> Data:
    """Unequal arms in four groups, which differ in at most five columns."""
    rng = np.random.default_rng([seed, n, arms, columns])
    common, own = rng.normal(size=(n, 1)), rng.normal(size=(n, columns))
    X = np.sqrt(correlation) * common + np.sqrt(1 - correlation) * own
    X[:, 0] = 1
    odds = rng.uniform(1, 3, arms)
    treatment = rng.choice(arms, n, p=odds / odds.sum())
    coef = (rng.normal(size=(4, columns)) * (np.arange(columns) < 5))[np.arange(arms) % 4]
    return Data(X, (X * coef[treatment]).sum(axis=1) + rng.normal(size=n), treatment)


def pdx() -> Data:
    """The treated mice of Gao et al. (2015), with their lines' 93 standardised biomarkers."""
    mice = pd.read_csv(PDX / "mice.csv").query("treatment != 'untreated'").dropna(subset="y")
    X = pd.read_csv(PDX / "lines_screened_on_outcome.csv", index_col="line").loc[mice["line"]]
    X = np.column_stack([np.ones(len(X)), (X - X.mean()) / X.std()])
    return Data(X, mice["y"].to_numpy(), pd.factorize(mice["treatment"], sort=True)[0])


def adaptive_fusion(data: Data, kind: type = PairwiseFusion) -> Penalty:
    """The paper's weights, from a lightly fused first estimate."""
    first = solve(LeastSquares(*data), PairwiseFusion(), lam=1e-3 / data.treatment.max() ** 2)
    return kind().adapted(first.coef, cap=100)


class Judge:
    """Scores paths by their objectives, summed row by row."""

    def __init__(self, loss: Loss, penalty: Penalty, lams: np.ndarray) -> None:
        self.loss, self.penalty, self.lams = loss, penalty, lams

    def objective(self, coef: np.ndarray, lam: float) -> float:
        return self.loss.value(coef) + lam * self.penalty.value(coef)

    def objectives(self, coefs: Any) -> np.ndarray:
        return np.array([*map(self.objective, np.asarray(coefs), self.lams)])

    def allowed(self, best: np.ndarray) -> np.ndarray:
        """The largest objectives that count as accurate."""
        return best + OBJECTIVE_GAP * np.maximum(best, Problem(self.loss, self.penalty).scale(0.0))

    def __call__(self, paths: dict[str, Any]) -> set[str]:
        """Those whose objective is, at every lambda, within 1e-8 of the best that any found."""
        found = {name: self.objectives(path) for name, path in paths.items() if path is not None}
        allowed = self.allowed(np.min(list(found.values()), axis=0))
        return {name for name, objectives in found.items() if (objectives <= allowed).all()}
