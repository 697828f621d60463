"""With very many columns, a working set of them, so that Gram matrices stay small.

Covariates enter by their association with the residual, over all arms or within arms, as in
iterative sure independence screening. Those that the last fit used stay.
"""

import numpy as np
from scipy.sparse import csr_array

from fusionitr.inputs.arrays import Ints
from fusionitr.scaf.design import Design, Rows
from fusionitr.scaf.ridge import Fit


def most_columns(n: float) -> int:
    """The size of the working set for ``n`` rows."""
    return int(np.clip(n / 3, 10, np.clip(n / 50, 120, 400)))


def working_set(rows: Rows, design: Design, fit: Fit | None, size: int) -> Design:
    """The design on about ``size`` columns, judged by the residual of ``fit`` or the outcome."""
    trial, p = rows.trial, len(design.blocks)
    scores, information = np.zeros((2, trial.n_arms, p))
    for part in rows.parts():
        z = (trial.X[part] - design.centre[:-1]) / design.scale[:-1]
        table = design.table_of(rows, part)
        residual = table[:, -1] if fit is None else fit.residuals(table, trial.arm[part])
        cells = (trial.arm[part], np.arange(len(part)))
        by_arm = csr_array((rows.weight[part], cells), shape=(trial.n_arms, len(part)))
        scores += by_arm @ (z * residual[:, None])
        information += by_arm @ (z * z)
    main = scores.sum(axis=0) ** 2 / np.maximum(information.sum(axis=0), 1e-9)
    within = (scores**2 / np.maximum(information, 1e-9)).sum(axis=0) - main
    rankings = [_ranked(design.blocks, main), _ranked(design.blocks, within)]
    staying = np.empty(0, dtype=np.intp)
    if fit is not None:
        present = design.blocks[design.columns]
        strongest = np.argsort(-np.abs(fit.main[1 : 1 + len(present)]).round(9), kind="stable")
        staying = np.append(present[fit.x[1:] - 1], present[strongest[: size // 3]])
    queue = np.array(list(dict.fromkeys([*staying, *np.column_stack(rankings).ravel()])))
    widths = np.bincount(design.blocks, np.isfinite(design.scale[:-1]))[queue]
    return design.keeping(queue[np.cumsum(widths) - widths < size])


def _ranked(blocks: Ints, scores: np.ndarray) -> Ints:
    """The covariates by their best column's score; rounding lets duplicates keep their order."""
    best = np.zeros(blocks[-1] + 1)
    np.maximum.at(best, blocks, scores)
    return np.argsort(-best.round(7), kind="stable")
