"""Bayes factors of terms, with a slope for all arms, for each group, or for each arm."""

import numpy as np
from scipy import sparse
from scipy.linalg import orth
from scipy.special import logsumexp

from fusionitr.inputs.arrays import Bools, Floats, Ints
from fusionitr.inputs.trial import Trial

_VARIANCES = np.array([0.02, 0.1, 0.5])  # of a term's effect over the noise's, equally likely


class Evidence:
    """The state of a forward selection. Terms' values are by terms and rows.

    ``weight`` is the rows' precision, and ``present`` the columns that the residual is left by.
    With no ``group`` all arms share a slope; without ``in_main`` that alone is no evidence.
    """

    def __init__(
        self,
        trial: Trial,
        weight: Floats,
        residual: Floats,
        present: Floats,
        group: Ints | None,
        in_main: bool,
    ) -> None:
        self.root, self.frequency, self.in_main = np.sqrt(weight), trial.weight, in_main
        self.basis, residual = orth(present * self.root[:, None], 1e-8).T, residual * self.root
        self.residual = residual - (self.basis @ residual) @ self.basis
        arms = np.arange(trial.arm.max() + 1)
        self.arms = sparse.eye_array(len(arms), format="csc")[:, trial.arm].tocsr()
        partitions = [0 * arms] * in_main + ([] if group is None else [arms, group[arms]])
        self.partitions = [np.unique(labels)[:, None] == labels for labels in partitions]

    def new_part(self, values: Floats) -> Floats:
        """Standardised terms, less what the present columns explain."""
        values = self._standardised(values)
        values -= (values @ self.basis.T) @ self.basis
        return values

    def wary(self, new_parts: Floats) -> Floats:
        """The log Bayes factors, with scores discounted where residuals are larger than assumed.

        That tells whether a term is there, but not which: a strong one leaves such residuals too.
        """
        return self._factors(new_parts, wary=True).max(axis=0)

    def beside(self, values: Floats) -> Floats:
        """The log Bayes factors of terms beside the present columns."""
        return self._factors(self.new_part(values)).max(axis=0)

    def shared(self, values: Floats) -> float:
        """The wary log Bayes factor of one term in the main effect, if it is sought there."""
        return self._factors(self.new_part(values[None]), True)[0, 0] if self.in_main else -np.inf

    def lead(self, values: Floats, whole: Floats, held: Floats, held_odds: Floats) -> Floats:
        """The log Bayes factors of curves over the best of the ``held`` ones, or over none.

        A discount differs from shape to shape, so it may shorten a lead but not make one.
        """
        leads, both = [], np.vstack([held, values])
        for wary in (False, True):
            own, others = np.split(self._differences(both, whole, wary), [len(held)])
            leads.append(others - max(0, (own + held_odds).max()))
        return np.asarray(np.min(leads, axis=0))

    def instead(self, whole: Floats, values: Floats) -> Floats:
        """Those of curves that alone explain ``whole``, the residual with a modifier put back."""
        factors = self._differences(values, whole, wary=False)
        return np.where(is_new(self.new_part(values)), factors, -np.inf)

    def _differences(self, values: Floats, whole: Floats, wary: bool) -> Floats:
        """The log Bayes factors for slopes that differ between the arms, over a common one."""
        by_arm, found = self._by_arm(self._standardised(values), self.root * whole, wary), []
        for parts in self.partitions[-2:]:
            score, precision, noise = parts @ by_arm
            share = precision / precision.sum(axis=0).clip(1e-300)
            # One part's outlier reaches the others through the common slope.
            noise = noise * (1 - 2 * share) + share**2 * noise.sum(axis=0)
            score = score - share * score.sum(axis=0)
            found.append(_log_factor(score, precision, noise / (1 - share).clip(1e-9)))
        return np.asarray(np.max(found, axis=0))

    def take(self, values: Floats, new_parts: Floats) -> None:
        """Take one term out of the residual, and out of the candidates' ``new_parts``."""
        chosen = self.new_part(values[None])[0]
        parts = self.partitions[int(self._factors(chosen[None]).argmax())] @ self.arms
        slopes = parts @ (chosen * self.residual) / (parts @ chosen**2 + 1 / _VARIANCES[-1])
        unit = chosen / np.linalg.norm(chosen)
        self.residual = self.residual - chosen * (slopes @ parts)
        self.basis = np.vstack([self.basis, unit])
        new_parts -= np.outer(new_parts @ unit, unit)

    def _standardised(self, values: Floats) -> Floats:
        """On rows that are scaled to have noise of variance 1."""
        values = values * self.root
        values -= np.outer(values @ self.root / (self.root @ self.root), self.root)
        size = np.sqrt(np.einsum("ci,ci->c", values, values) / self.frequency.sum())
        values /= np.where(size > 0, size, np.inf)[:, None]
        return values

    def _factors(self, new_parts: Floats, wary: bool = False) -> Floats:
        """By partition and term; minus infinity for a term that has no new part."""
        by_arm = self._by_arm(new_parts, self.residual, wary)
        found = [_log_factor(*(parts @ by_arm)) for parts in self.partitions]
        return np.where(is_new(new_parts), found, -np.inf)

    def _by_arm(self, values: Floats, residual: Floats, wary: bool) -> Floats:
        """(3, arms, terms): the scores, their precisions, and their variances."""
        squares = values.T**2
        precision = self.arms @ squares
        noise = (self.arms * (self.residual**2 / self.frequency)) @ squares if wary else precision
        return np.array([(self.arms * residual) @ values.T, precision, noise])


def is_new(new_parts: Floats) -> Bools:
    """Whether the present columns leave anything of each term."""
    return np.asarray(np.einsum("ci,ci->c", new_parts, new_parts) > 1e-12)


def _log_factor(s: Floats, p: Floats, noise: Floats) -> Floats:
    """For an independent normal slope in each part, from its score, precision and variance."""
    discount, v = p / np.maximum(noise, p).clip(1e-300), _VARIANCES[:, None, None]
    each = (s * s * discount * v / (1 + p * v) - np.log1p(p * v)).sum(axis=1) / 2
    return np.asarray(logsumexp(each, axis=0, b=1 / len(v))).round(6)
