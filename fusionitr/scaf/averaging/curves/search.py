"""Curves and products that the residuals call for, in the main effect or in the arms' effects.

They are chosen among the candidates one at a time, by posterior odds. A curve may come *instead* of
the line or curve that stands for a modifier so far, and any term may come *beside* all columns.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.special import logsumexp, softmax

from fusionitr.inputs.arrays import Floats
from fusionitr.inputs.candidates import Candidates
from fusionitr.inputs.table import Table
from fusionitr.inputs.terms import Term
from fusionitr.scaf.averaging.chain import Posterior
from fusionitr.scaf.averaging.curves.evidence import Evidence, is_new
from fusionitr.scaf.averaging.prior import share_odds

MOST_TERMS = 40
_MOST_CURVED = 100  # covariates, the most influential first
_LEAST_ODDS = -1.0  # log odds
_HOPELESS = -15.0  # log odds on the grid, below which a shape's knots are not refined
_ONCE_NEEDED = -1.0  # log odds that a term of the main effect is a modifier as well
_LIKELY = 0.3  # the probability of a modifier from which other shapes are tried for it
_ENTRIES = 3_000_000  # rows times candidates that are searched

Judge = Callable[[Floats], Floats]
"""From some terms' values on the rows to their log Bayes factors."""


def find_terms(
    table: Table,
    log_odds: Floats,
    posterior: Posterior,
    residual: Floats,
    weight: Floats,
    in_main: bool,
    in_effects: bool,
) -> dict[Term, float]:
    """New terms, each with the log prior odds that it is a modifier.

    Parameters
    ----------
    log_odds : (blocks,) array
        Those of the table's own blocks.
    residual, weight : (n,) arrays
        The weights are the precisions of the rows.
    in_main, in_effects : bool
        Whether terms are sought for the main effect, and for the arms' effects.
    """
    trial, covariates = table.trial, len(table.block) - len(table.terms)
    alone = np.flatnonzero(np.bincount(table.block)[table.block[:covariates]] == 1)[1:]
    chosen = alone[np.argsort(-posterior.influence[alone], kind="stable")][:_MOST_CURVED]
    room = min(MOST_TERMS, int(trial.weight.sum() / 10)) - len(table.terms)
    if not len(chosen) or room <= 0:
        return {}
    behind = [table.covariates[b][0] for b in table.block[chosen]]
    columns = np.searchsorted(trial.encoder.blocks, behind)
    rows = table.sample(_ENTRIES // (10 * len(columns) + 600))
    sample, group = trial.take(rows), posterior.groups[-1] if in_effects else None
    present = table.dense(rows, np.r_[0, chosen, covariates : len(table.block)])
    evidence = Evidence(sample, weight[rows], residual[rows], present, group, in_main)
    likely = posterior.modifies > _LIKELY
    seen = [term.kind for k, term in enumerate(table.terms) if likely[k - len(table.terms)]]
    candidates = Candidates(sample.X, sample.weight, columns, table.terms, seen)
    new_parts, found = evidence.new_part(candidates.values()), dict[Term, float]()

    def adopt(term: Term, prior: float) -> None:
        values = term(sample.X)
        found[term] = _odds_of_modifying(prior, prior + evidence.shared(values))
        evidence.take(values, new_parts)

    held_odds = log_odds + share_odds(table, posterior.modifies)
    effect = posterior.effect - posterior.effect.mean(axis=1, keepdims=True)
    for covariate, column in zip(behind, columns, strict=True) if in_effects else ():
        blocks = [b for b, own in enumerate(table.covariates) if own == [covariate]]
        others = candidates.other_shapes(column)
        others = others[is_new(new_parts[others])]
        if len(found) == room or not len(others) or not likely[blocks].any():
            continue
        own = np.searchsorted(table.block, blocks)
        held = table.dense(rows, own).T
        whole = residual[rows] + (held * effect[own][:, sample.arm]).sum(axis=0)
        lead = partial(evidence.lead, whole=whole, held=held, held_odds=held_odds[blocks])
        odds = np.full(len(new_parts), -np.inf)
        odds[others] = lead(candidates.values(others)) + candidates.log_odds[others]
        if odds.max() >= _HOPELESS:
            term, prior, spent = _likeliest(candidates, odds, partial(evidence.instead, whole))
            if lead(term(sample.X)[None])[0] + prior - spent >= _LEAST_ODDS:
                adopt(term, prior)
    while len(found) < room:
        odds = evidence.wary(new_parts) + candidates.log_odds
        if odds.max(initial=-np.inf) < _LEAST_ODDS:
            break
        adopt(*_likeliest(candidates, odds, evidence.beside)[:2])
    return found


def _likeliest(candidates: Candidates, odds: Floats, judge: Judge) -> tuple[Term, float, float]:
    """The best term, its prior log odds, and the log Bayes factor spent on choosing its knots.

    One kind may overtake another once its knots are refined.
    """

    def refined(index: int) -> tuple[float, Term, float, float]:
        """Its log odds are averaged over knots nearby, and each knot is put at its median."""
        term, spent = candidates.term(index), 0.0
        for position in range(len(term.factors)):
            nearby = candidates.moved(term, position)
            factors = judge(np.array([each(candidates.X) for each in nearby]))
            term = nearby[int(np.searchsorted(softmax(factors).cumsum(), 0.5))]
            spent += factors.max() - logsumexp(factors, b=1 / len(factors))
        prior = candidates.log_odds[index]
        return round(factors.max() - spent + prior, 6), term, prior, spent

    near = odds >= odds.max() - abs(odds.max()) / 2
    leaders = (
        int(np.argmax(np.where(candidates.kind == kind, odds.round(6), -np.inf)))
        for kind in np.unique(candidates.kind[near])
    )
    return max(map(refined, leaders), key=lambda option: option[0])[1:]


def _odds_of_modifying(prior: float, in_main: float) -> float:
    """From a term's prior log odds, and those that the main effect needs it.

    If it does, the term's being one of many candidates has been paid for.
    """
    return float(np.logaddexp(prior, _ONCE_NEEDED + in_main) - np.logaddexp(0, in_main))
