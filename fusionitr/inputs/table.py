"""The columns that both methods fit: the intercept, the scaled covariates, and curves of them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from fusionitr.inputs.arrays import Floats, Ints
from fusionitr.inputs.labels import rows_by_arm
from fusionitr.inputs.learners import chunks
from fusionitr.inputs.terms import Term
from fusionitr.inputs.trial import Trial

INDICATOR = 2.0
"""The value of an indicator. One that is on in half the rows then has standard deviation 1."""


@dataclass(frozen=True, eq=False)
class Table:
    """``matrix = (1, X, terms(X)) @ change``, so ``change`` also takes coefficients back.

    A number is standardised. A covariate with two values is an indicator of the rarer, and a
    category has an indicator for every level. Constant and repeated covariates are left out.

    Columns, arms and rows are put in orders that come from their contents. Neither the order in
    which they were given, nor their names or units, can then steer a random search.

    Attributes
    ----------
    matrix : (n, q) array, sparse if it is mostly indicators
    block : (q,) array
        Each column's block: 0 for the intercept, then one for each covariate and each term.
    covariates : list of lists
        The covariates behind each block, as positions.
    arms : (M,) array
        The arms, largest first.
    key : (n,) array
        An erratic number for each row.
    """

    trial: Trial
    matrix: Any
    change: sparse.csc_array
    block: Ints
    covariates: list[list[int]]
    names: list[str]
    arms: Ints
    key: Floats
    terms: tuple[Term, ...] = ()

    @classmethod
    def of(cls, trial: Trial, y: Floats) -> "Table":
        """The table without terms. ``y`` is the outcome on a scale that is free of units."""
        change, covariate, names, share = _scaling(trial)
        if share > 0.25:
            matrix = trial.X @ change[1:].toarray()
            matrix += change[[0]].toarray()
            size = np.einsum("ik,ik->i", matrix, matrix)
        else:
            matrix = (
                sparse.hstack([np.ones((len(y), 1)), sparse.csr_array(trial.X)], "csr") @ change
            )
            size = matrix.power(2).sum(axis=1)
        key = np.cos(3 * y + np.sqrt(size))
        contents = np.bincount(trial.arm, trial.weight * key, trial.n_arms)
        arms = np.lexsort((contents, -np.round(trial.arm_sizes / trial.weight.sum(), 10)))
        key = np.cos(7 * key + np.argsort(arms)[trial.arm])

        order = _by_contents(matrix, trial.weight * key, covariate, names)
        first = np.append(True, np.diff(covariate[order]) != 0)
        matrix = matrix[:, order] if sparse.issparse(matrix) else matrix.take(order, axis=1)
        covariates = [[k] if k >= 0 else [] for k in covariate[order][first].tolist()]
        names = [names[j] for j in order]
        return cls(
            trial, matrix, change[:, order], first.cumsum() - 1, covariates, names, arms, key
        )

    def with_terms(self, terms: Sequence[Term]) -> "Table":
        """The table with these terms standardised, each as a block of its own."""
        trial, (width, q) = self.trial, self.change.shape
        values = np.column_stack([term(trial.X) for term in terms])
        mean = np.average(values, axis=0, weights=trial.weight)
        scale = np.sqrt(np.average((values - mean) ** 2, axis=0, weights=trial.weight))
        level = sparse.eye_array(width, 1) @ sparse.csr_array(-(mean / scale)[None])
        change = sparse.block_array([[self.change, level], [None, sparse.diags_array(1 / scale)]])
        both = [self.matrix, (values - mean) / scale]
        covariates = [np.unique(trial.encoder.blocks[term.columns]).tolist() for term in terms]
        return replace(
            self,
            matrix=sparse.hstack(both, "csr") if sparse.issparse(self.matrix) else np.hstack(both),
            change=change.tocsc(),
            block=np.append(self.block, self.block[q - 1] + 1 + np.arange(len(terms))),
            covariates=self.covariates + covariates,
            names=self.names + [term.name(trial.encoder.columns) for term in terms],
            terms=(*self.terms, *terms),
        )

    def standardised(self, blocks: Ints) -> "Table":
        """The table of these blocks as a penalty sees it: the user's columns, standardised."""
        trial, first = self.trial, len(self.covariates) - len(self.terms)
        covariates = sorted(self.covariates[b][0] for b in blocks if 0 < b < first)
        columns = np.flatnonzero(np.isin(trial.encoder.blocks, covariates))
        matrix = np.ones((len(trial), 1 + len(columns)))
        mean = np.average(X := trial.X[:, columns], axis=0, weights=trial.weight)
        scale = np.sqrt(np.average((X - mean) ** 2, axis=0, weights=trial.weight))
        scale[scale == 0] = 1.0  # a level that these rows lack
        matrix[:, 1:] = (X - mean) / scale
        change = np.zeros((1 + trial.X.shape[1], 1 + len(columns)))
        change[0] = np.append(1, -mean / scale)
        change[1 + columns, 1 + np.arange(len(columns))] = 1 / scale
        table = replace(
            self,
            matrix=matrix,
            change=sparse.csc_array(change),
            block=np.append(0, 1 + np.searchsorted(covariates, trial.encoder.blocks[columns])),
            covariates=[[], *([k] for k in covariates)],
            names=["intercept", *np.array(trial.encoder.columns)[columns].tolist()],
            terms=(),
        )
        terms = [self.terms[b - first] for b in blocks if b >= first]
        return table.with_terms(terms) if terms else table

    @cached_property
    def rows(self) -> list[Ints]:
        """Each arm's rows."""
        return rows_by_arm(self.trial.arm, self.trial.n_arms)

    def sample(self, size: int) -> Ints:
        """At most this many rows, as if drawn at random."""
        if size >= len(self.key):
            return np.arange(len(self.key))
        return np.sort(np.argpartition(self.key * 1e3 % 1, size)[:size])

    def dense(self, rows: Any = slice(None), columns: Any = slice(None)) -> Floats:
        """Part of the matrix, as an array."""
        part = self.matrix[rows][:, columns]
        return np.asarray(part.toarray() if sparse.issparse(part) else part)

    def predictor(self, coef: Floats) -> Floats:
        """Each row's product with its own arm's column of these (q, M) coefficients."""
        found = np.empty(len(self.key))
        for rows, own in zip(self.rows, coef.T, strict=True):
            found[rows] = self.matrix[rows] @ own
        return found

    @cached_property
    def moments(self) -> tuple[Floats, Floats]:
        """The columns' means and covariance."""
        rows = self.sample(20_000)
        share, part = self.trial.weight[rows] / self.trial.weight[rows].sum(), self.matrix[rows]
        mean, products = share @ part, part.T @ (part * share[:, None])
        products = products.toarray() if sparse.issparse(products) else products
        return mean, products - np.outer(mean, mean)

    def spread(self, effect: Floats, sets: Any) -> Floats:
        """How much the (q, M) effects vary with each set of columns, the rows of a 0/1 matrix.

        It is the variance over patients of an arm's lead on the mean arm, averaged over the arms.
        """
        centred = effect - effect.mean(axis=1, keepdims=True)
        products = self.moments[1] * (centred @ centred.T) / effect.shape[1]
        return np.maximum(np.asarray((sets * (sets @ products)).sum(axis=1)), 0)

    @cached_property
    def by_block(self) -> sparse.csr_array:
        """Blocks by columns."""
        return sparse.eye_array(len(self.covariates), format="csc")[:, self.block].tocsr()

    @cached_property
    def membership(self) -> sparse.csr_array:
        """Covariates by blocks."""
        pairs = np.array([(k, b) for b, ks in enumerate(self.covariates) for k in ks], np.intp)
        shape = (len(self.trial.encoder.covariates), len(self.covariates))
        return sparse.csr_array((np.ones(len(pairs)), tuple(pairs.reshape(-1, 2).T)), shape)

    def distances(self, effect: Floats) -> Floats:
        """(M, M): the root mean square difference of two arms' effects, over the patients."""
        mean, covariance = self.moments
        products = effect.T @ (covariance + np.outer(mean, mean)) @ effect
        own = products.diagonal()
        return np.sqrt(np.maximum(own[:, None] + own - products - products.T, 0))


def _scaling(trial: Trial) -> tuple[sparse.csc_array, Ints, list[str], float]:
    """The change of columns; each new one's covariate and name; and the share that is not 0."""
    X, encoder, share = trial.X, trial.encoder, trial.weight / trial.weight.sum()
    low, high, columns = X.min(axis=0), X.max(axis=0), encoder.columns
    mean, squares, between = np.zeros((3, X.shape[1]))
    for rows in chunks(*X.shape):
        moved = X[rows] - low
        mean += share[rows] @ moved
        between += ((moved > 0) & (X[rows] < high)).any(axis=0)
        squares += share[rows] @ np.square(moved, out=moved)
    scale = np.sqrt(np.maximum(squares - mean**2, 0))

    # Each new column: its covariate, its name, and its factor for each old one. -1 is the constant.
    new: list[tuple[int, str, dict[int, float]]] = [(-1, "intercept", {-1: 1.0})]
    filled, ends = 1.0, np.searchsorted(encoder.blocks, np.arange(len(encoder.covariates) + 1))
    for k, name in enumerate(encoder.covariates):
        own = range(j := int(ends[k]), ends[k + 1])
        if len(own) > 1:
            rest = {-1: INDICATOR} | dict.fromkeys(own, -INDICATOR)
            new.append((k, f"{name}={encoder.levels[name][0]}", rest))
            new += [(k, columns[j], {j: INDICATOR}) for j in own]
            filled += 1
        elif scale[j] > 1e-13 * abs(low[j]):
            rate = mean[j] / (high[j] - low[j])
            zero, one = (low[j], high[j]) if rate <= 0.5 else (high[j], low[j])
            origin, unit = (low[j] + mean[j], scale[j]) if between[j] else (zero, (one - zero) / 2)
            new.append((k, columns[j], {-1: -origin * (1 / unit), j: 1 / unit}))
            filled += 1 if between[j] else min(rate, 1 - rate)
    cells = [(v, 1 + old, j) for j, (_, _, made) in enumerate(new) for old, v in made.items()]
    value, row, column = zip(*cells, strict=True)
    change = sparse.csc_array((value, (row, column)), (1 + X.shape[1], len(new)))
    return change, np.array([k for k, _, _ in new]), [n for _, n, _ in new], filled / len(new)


def _by_contents(matrix: Any, key: Floats, covariate: Ints, names: list[str]) -> Ints:
    """The columns by their covariates' products with the key, less covariates that repeat one."""

    def products(numbers: Floats) -> tuple[Floats, Any]:
        own = abs(numbers @ matrix) / abs(numbers).sum()
        return own, np.bincount(covariate + 1, own)[covariate + 1]

    # Only equal or mirrored columns have the same product with a random vector.
    mark = products(np.random.default_rng(0).normal(size=len(key)))[1]
    first = np.unique(covariate, return_index=True)[1][1:]
    first = first[np.argsort(mark[first])]
    twins = np.split(first, np.flatnonzero(np.diff(mark[first]) > 1e-9 * mark[first][1:]) + 1)
    kept = [covariate[min(same, key=names.__getitem__)] for same in twins if len(same)]

    own, whole = (part.round(8) for part in products(key))
    name = np.array(names)[np.searchsorted(covariate, covariate)]
    order = np.lexsort((own, name, whole, covariate >= 0))
    return order[np.isin(covariate[order], [-1, *kept])]
