"""Which candidate is kept."""

import numpy as np

from fusionitr.arrays import Bools, Floats
from fusionitr.scaf.candidates import (
    ARMS,
    GROUPS,
    GROUPS_REFIT,
    LOOSE,
    NO_MODIFIERS,
    ONE_GROUP,
    PENALISED,
    Candidate,
)
from fusionitr.scaf.holdout import Scores
from fusionitr.scaf.ridge import Moments

_CLEAR = 2.0
_BOUND = 2.5


def bic(moments: Moments, candidates: list[Candidate]) -> Floats:
    """``n log(RSS / n) + df log n``, where df counts the distinct coefficients of each column."""
    n, fits = moments.n, [candidate.fit for candidate in candidates]
    squares = np.array([fit.squared_errors(moments).sum() for fit in fits])
    df = [np.sum(np.diff(np.sort(fit.coef, axis=0), axis=0) > 1e-6) for fit in fits]
    return n * np.log(np.maximum(squares / n, 1e-8)) + np.array(df) * np.log(n)


def least(scores: Floats, candidates: list[Candidate], allowed: Bools) -> int:
    """The allowed candidate of least score; among equals, the first with the fewest groups."""
    usable = allowed & ~np.isnan(scores)
    tied = np.flatnonzero(usable if usable.any() else allowed)
    if usable.any():
        tied = tied[scores[tied] <= scores[tied].min() + 1e-7 * np.ptp(scores[tied])]
    return int(min(tied, key=lambda k: candidates[k].fit.n_groups))


def simplest_adequate(
    scores: Scores, candidates: list[Candidate], allowed: Bools, independent: bool
) -> int:
    """Keep the groups, unless a finer fit is clearly better or a plainer one no worse.

    Held-out error assumes little, but is noisy. The evidence is sharp, but assumes the model and
    independent rows. A fit's support over another is its lead in held-out error, in standard
    errors, plus a bounded part of its log Bayes factor if the rows are independent.
    """

    def best(*kinds: str) -> int | None:
        among = allowed & np.isin([candidate.kind for candidate in candidates], kinds)
        return least(scores.mean, candidates, among) if among.any() else None

    def support(a: int, b: int, trust: float) -> float:
        lead = (scores.mean[b] - scores.mean[a]) / max(scores.error_beside(b)[a], scores.rounding)
        factor = np.nan_to_num(candidates[a].evidence - candidates[b].evidence)
        return float(lead + independent * trust * np.clip(factor, -_BOUND, _BOUND))

    chosen, finer = best(GROUPS_REFIT, GROUPS), best(PENALISED, LOOSE, ARMS)
    if chosen is None or finer is None:
        return least(scores.mean, candidates, allowed)
    means, none = best(NO_MODIFIERS), best(ONE_GROUP)
    if support(finer, chosen, 0.3) > _CLEAR or (none and candidates[chosen].fit.n_groups == 1):
        chosen = finer
    for plainer in (means, none):
        if plainer and support(chosen, plainer, 1.0) < (0.3 if independent else 1.5):
            chosen = plainer
    return chosen
