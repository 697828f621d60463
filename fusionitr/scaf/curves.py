"""Curves and products that the residuals call for, in the main effect or in the arms' effects.

They are chosen among the candidates one at a time, by posterior odds, and each is judged apart from
the columns that are already there.
"""

import numpy as np
from scipy import sparse
from scipy.linalg import orth
from scipy.special import logsumexp, softmax

from fusionitr.inputs.arrays import Floats, Ints
from fusionitr.inputs.candidates import Candidates
from fusionitr.inputs.table import Table
from fusionitr.inputs.terms import Term
from fusionitr.inputs.trial import Trial

MOST_TERMS = 40
_MOST_CURVED = 100  # covariates, the most influential first
_LEAST_ODDS = -1.0  # log odds
BENEFIT_OF_DOUBT = 2.5
"""Added to the log odds that the arms differ in a term, where the sampler will weigh it again. The
search cannot see that the term might take the place of a straight line; the sampler can."""
_ENTRIES = 3_000_000  # rows times candidates that are searched
_VARIANCES = np.array([0.02, 0.1, 0.5])  # of a term's effect over the noise's, equally likely


def find_terms(
    table: Table,
    residual: Floats,
    weight: Floats,
    influence: Floats,
    group: Ints | None,
    in_main: bool,
    benefit: float,
) -> dict[Term, float]:
    """New terms, each with the log prior odds that it is a modifier.

    Parameters
    ----------
    residual, weight : (n,) arrays
        The weights are the precisions of the rows.
    influence : (q,) array
        The size of each column's coefficients.
    group : (M,) array or None
        The arms' likely groups. With None, no term is sought for the arms' effects.
    in_main : bool
        Whether terms are sought for the main effect.
    benefit : float
        ``BENEFIT_OF_DOUBT``, or 0.
    """
    trial, covariates = table.trial, len(table.block) - len(table.terms)
    alone = np.flatnonzero(np.bincount(table.block)[table.block[:covariates]] == 1)[1:]
    chosen = alone[np.argsort(-influence[alone], kind="stable")][:_MOST_CURVED]
    room = min(MOST_TERMS, int(trial.weight.sum() / 10)) - len(table.terms)
    if not len(chosen) or room <= 0:
        return {}
    behind = [table.covariates[b][0] for b in table.block[chosen]]
    columns = np.searchsorted(trial.encoder.blocks, behind)
    rows = table.sample(_ENTRIES // (10 * len(columns) + 600))
    X, root = trial.X[rows], np.sqrt(weight[rows])
    present = table.dense(rows, np.r_[0, chosen, covariates : len(table.block)])
    search = _Search(trial.take(rows), root, root * residual[rows], present, group, in_main)
    candidates = Candidates(X, trial.weight[rows], columns, table.terms)
    values, found = search.new_part(candidates.values()), dict[Term, float]()

    def refined(index: int) -> tuple[float, int, Term, Floats]:
        """A candidate with each knot at its posterior median, after its log posterior odds."""
        term = candidates.term(index)
        for position in range(len(term.factors)):
            nearby = candidates.moved(term, position)
            options = search.new_part(np.array([each(candidates.X) for each in nearby]))
            evidence = search.evidence(options, wary=False).max(axis=0).round(6)
            evidence[np.abs(options).max(axis=1) < 1e-9] = -np.inf  # these add nothing
            term = nearby[median := int(np.searchsorted(softmax(evidence).cumsum(), 0.5))]
        return evidence.max() + candidates.log_odds[index], index, term, options[median]

    for _ in range(min(room, len(values))):
        evidence = search.evidence(values).round(6)
        best = evidence.max(axis=0)
        differing = best - np.maximum(evidence[0], 0) * in_main
        odds = np.maximum(best, (differing + benefit) * (differing > 0)) + candidates.log_odds
        odds = np.where(best > 0, odds.round(6), -np.inf)
        if odds.max() < _LEAST_ODDS:
            break
        # A kind's best candidate may overtake another's once its knots are refined.
        near = odds >= odds.max() - abs(odds.max()) / 2
        leaders = [
            int(np.argmax(np.where(candidates.kind == k, odds, -np.inf)))
            for k in np.unique(candidates.kind[near])
        ]
        _, index, term, column = max(map(refined, leaders), key=lambda option: option[0])
        found[term] = candidates.log_odds[index]
        search.take(column, values)
    return found


class _Search:
    """Forward selection on rows that are scaled to have noise of variance 1."""

    def __init__(
        self,
        trial: Trial,
        root: Floats,
        residual: Floats,
        present: Floats,
        group: Ints | None,
        in_main: bool,
    ) -> None:
        arm, self.frequency = trial.arm, trial.weight
        self.root, self.basis = root, orth(present * root[:, None], 1e-8).T
        self.residual = residual - (self.basis @ residual) @ self.basis
        self.arms = sparse.eye_array(arm.max() + 1, format="csc")[:, arm].tocsr()
        arms = np.arange(arm.max() + 1)
        partitions = [0 * arms] * in_main + ([] if group is None else [arms, group[arms]])
        self.partitions = [np.unique(labels)[:, None] == labels for labels in partitions]

    def new_part(self, values: Floats) -> Floats:
        """Candidates, less what the present columns explain, in units of their own spread."""
        values = values * self.root
        values -= np.outer(values @ self.root / (self.root @ self.root), self.root)
        size = np.sqrt(np.einsum("ci,ci->c", values, values) / self.frequency.sum())
        values -= (values @ self.basis.T) @ self.basis
        values /= np.where(size > 0, size, np.inf)[:, None]
        return values

    def evidence(self, values: Floats, wary: bool = True) -> Floats:
        """The log Bayes factor of each candidate, with a slope for each part of each partition.

        If ``wary``, a part's score is discounted where its residuals are larger than assumed. That
        tells whether a term is there, but not which: a strong one leaves such residuals itself.
        """
        squares = values.T**2
        score, precision = (self.arms * self.residual) @ values.T, self.arms @ squares
        noise = (self.arms * (self.residual**2 / self.frequency)) @ squares if wary else precision
        found = []
        for parts in self.partitions:
            s, p, v = parts @ score, parts @ precision, _VARIANCES[:, None, None]
            discount = p / np.maximum(np.maximum(parts @ noise, p), 1e-300)
            each = (s * s * discount * v / (1 + p * v) - np.log1p(p * v)).sum(axis=1) / 2
            found.append(logsumexp(each, axis=0) - np.log(len(v)))
        return np.array(found)

    def take(self, chosen: Floats, values: Floats) -> None:
        """Take a chosen candidate out of the residual, and out of the other candidates."""
        parts = self.partitions[int(self.evidence(chosen[None]).argmax())] @ self.arms
        slopes = parts @ (chosen * self.residual) / (parts @ chosen**2 + 1 / _VARIANCES[-1])
        unit = chosen / np.linalg.norm(chosen)
        self.residual = self.residual - chosen * (slopes @ parts)
        self.basis = np.vstack([self.basis, unit])
        values -= np.outer(values @ unit, unit)
