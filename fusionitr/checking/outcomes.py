"""Awkward outcomes for the standard problems of each loss, drawn so that a minimum exists.

A minimum can fail to exist only along unpenalised directions. So a few rows that span those
directions are *pinned*: given outcomes that bound their predictor from both sides. All other rows
may be separated, as may whole arms that only the penalty holds back.
"""

from typing import Any

import numpy as np
from scipy.linalg import qr
from scipy.special import expit

from fusionitr.inputs.arrays import Floats, Ints
from fusionitr.losses import Cox, Huber, Logistic, Loss, Poisson
from fusionitr.solvers.problem import Problem
from fusionitr.solvers.unpenalised import free_design, free_directions

Data = dict[str, Any]


def with_outcome(
    kind: type[Loss],
    rng: np.random.Generator,
    data: Data,
    signal: Floats,
    like: Problem,
    lam: float,
) -> Data:
    """The data with an outcome for this loss. ``like`` is their problem under least squares."""
    if issubclass(kind, Huber):
        y = data["y"]
        wild = rng.random(len(y)) < rng.choice([0, 0.05, 0.3])
        return data | {"y": y + wild * 3 * y.std() * rng.standard_cauchy(len(y))}
    draws = [draw for base, draw in _DRAWS.items() if issubclass(kind, base)]
    if not draws:
        return data
    eta = (signal - signal.mean()) / (signal.std() or 1.0)
    pinned = np.flatnonzero(data["sample_weight"])[_spanning_rows(like, lam)]
    return draws[0](rng, data, eta, pinned)


def _binary(rng: np.random.Generator, data: Data, eta: Floats, pinned: Ints) -> Data:
    """Effects up to near separation, and rare successes. A pinned row has a twin that differs."""
    y = rng.random(len(eta)) < expit(rng.choice([1, 3, 20]) * eta - rng.choice([0, 3]))
    data = {name: np.concatenate([part, part[pinned]]) for name, part in data.items()}
    weight = data["sample_weight"]
    return data | {"y": np.append(y, ~y[pinned]) * 1.0, "sample_weight": weight / weight.mean()}


def _counts(rng: np.random.Generator, data: Data, eta: Floats, pinned: Ints) -> Data:
    """Counts from mostly 0 to thousands, with exposures. A pinned row's is not 0."""
    offset = rng.normal(size=len(eta)) * rng.choice([0, 1])
    y = rng.poisson(np.exp(rng.choice([0.3, 1]) * eta + offset + rng.choice([-3, 0, 6]))) * 1.0
    y[pinned] = np.maximum(y[pinned], 1)
    return data | {"y": y, "offset": offset}


def _times(rng: np.random.Generator, data: Data, eta: Floats, pinned: Ints) -> Data:
    """Up to 90% censored, and often heavily tied. The pinned rows have events at one time."""
    time = rng.exponential(np.exp(-rng.choice([0.5, 2]) * eta))
    event = rng.random(len(eta)) >= rng.choice([0, 0.4, 0.9])
    if rng.random() < 0.5:
        time = 1.0 + np.searchsorted(np.quantile(time, rng.random(rng.integers(1, 10))), time)
    time[pinned], event[pinned] = np.median(time), True
    return data | {"y": time, "event": event}


_DRAWS = {Logistic: _binary, Poisson: _counts, Cox: _times}


def _spanning_rows(problem: Problem, lam: float) -> Ints:
    """Rows that span the unpenalised columns and a constant, by QR with pivoting."""
    design = free_design(problem, free_directions(problem, lam)).toarray()
    design = np.column_stack([design, np.ones(len(design))])
    size = np.linalg.norm(design, axis=0)
    triangle, rows = qr((design[:, size > 0] / size[size > 0]).T, mode="r", pivoting=True)
    return rows[: np.count_nonzero(abs(triangle.diagonal()) > 1e-8)]
