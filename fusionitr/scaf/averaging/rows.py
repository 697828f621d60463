"""Weighted rows in the form that the sampler reads, and as few of them as have the same moments."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from fusionitr.inputs.arrays import Floats, Ints
from fusionitr.inputs.learners import chunks
from fusionitr.inputs.table import Table
from fusionitr.kernels.gibbs_model import Data

_SPANNING = 1.1  # subjects get effects if they have at least this many different arms on average


@dataclass(frozen=True, eq=False)
class Layout:
    """A table's columns, followed by an indicator for each subject."""

    table: Table
    subject: Ints | None

    @cached_property
    def subjects(self) -> sparse.csr_array:
        """Rows by subjects. With one arm a subject there are none: see ``noise.discount``."""
        trial, subject = self.table.trial, self.subject
        if subject is not None:
            cells, count = np.unique(subject * trial.n_arms + trial.arm), subject.max() + 1
            if len(cells) >= _SPANNING * count > _SPANNING:
                place = np.argsort(np.argsort(np.bincount(subject, trial.weight * self.table.key)))
                return sparse.eye_array(count, format="csr")[place[subject]]
        return sparse.csr_array((len(trial), 0))

    @property
    def width(self) -> int:
        return int(len(self.table.block) + self.subjects.shape[1])

    @cached_property
    def entries(self) -> tuple[float, float]:
        """The numbers that a sweep would read: of the rows, and of their triangular roots.

        Weights count as repeated rows, so that the two give one length of chain.
        """
        trial, matrix = self.table.trial, self.table.matrix
        filled = np.diff(matrix.indptr) if sparse.issparse(matrix) else matrix.shape[1]
        rows = np.sum(trial.weight * (filled + (self.subjects.shape[1] > 0)))
        return float(rows), trial.n_arms * self.width**2 / 2

    def data(self, y: Floats, weight: Floats, n: float) -> Data:
        """The sampler's data, with the arms in the table's order."""
        table, (rows, roots) = self.table, self.entries
        by_arm = [table.rows[a] for a in table.arms]
        if roots + len(y) * self.width**2 / 5_000 < rows:  # the roots take a pass of their own
            matrix = np.concatenate([self._root(own, y, weight) for own in by_arm])
            sizes = np.full(len(by_arm), self.width + 1)
            columns, y = sparse.csc_array(matrix[:, :-1]), matrix[:, -1].copy()
        else:
            order, sizes = np.concatenate(by_arm), np.array([len(own) for own in by_arm])
            root = np.sqrt(weight[order])
            both = sparse.hstack([sparse.csr_array(table.matrix), self.subjects], "csr")
            columns, y = (sparse.diags_array(root) @ both[order]).tocsc(), root * y[order]
        columns.sort_indices()
        row, starts = columns.indices.astype(np.intp), columns.indptr.astype(np.intp)
        arm = np.repeat(np.arange(len(sizes)), sizes)[row]
        runs = np.union1d(np.flatnonzero(np.diff(arm)) + 1, starts)
        ends = np.searchsorted(table.block, np.arange(len(table.covariates) + 1))
        return Data(
            y,
            float(n),
            np.append(0, np.cumsum(sizes)),
            np.append(ends, self.width),
            np.searchsorted(runs, starts),
            runs,
            arm[runs[:-1]],
            np.add.reduceat(columns.data**2, runs[:-1]),
            row,
            columns.data,
            *self._nested,
        )

    def _root(self, rows: Ints, y: Floats, weight: Floats) -> Floats:
        """An upper triangle with the same sums of products as these weighted rows."""
        gram = np.zeros((self.width + 1, self.width + 1))
        for part in (rows[some] for some in chunks(len(rows), self.width)):
            subjects = [self.subjects[part].toarray()] if self.subjects.shape[1] else []
            block = np.column_stack([self.table.dense(part), *subjects, y[part]])
            block *= np.sqrt(weight[part, None])
            gram += block.T @ block
        gram[np.diag_indices_from(gram)] += 1e-11 * gram.diagonal() + 1e-100
        return np.asarray(np.linalg.cholesky(gram).T)

    @cached_property
    def _nested(self) -> tuple[Ints, Ints, Floats]:
        """By column, the subjects' values of each column that is constant within subjects."""
        matrix, counts = self.table.matrix, self.subjects.sum(axis=0)
        if not len(counts):
            return np.zeros(matrix.shape[1] + 1, np.intp), np.zeros(0, np.intp), np.zeros(0)
        means: Any = sparse.csc_array(sparse.diags_array(1 / counts) @ (self.subjects.T @ matrix))
        total = (matrix * matrix).sum(axis=0)
        means = (means * (total - counts @ (means * means) < 1e-10 * total)).tocsc()
        means.eliminate_zeros()
        return (
            means.indptr.astype(np.intp),
            matrix.shape[1] + means.indices.astype(np.intp),
            means.data,
        )
