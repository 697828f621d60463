"""The terms along which groups are compared, and the price of having chosen them."""

from dataclasses import dataclass
from itertools import combinations, combinations_with_replacement
from math import comb
from typing import Any

import numpy as np

from fusionitr.inputs.arrays import Floats
from fusionitr.inputs.covariates import as_table
from fusionitr.inputs.trial import Trial

MOST_TERMS = 10  # linear ones; the critical value grows with each
_LEAST_SHARE = 0.1  # of the fitted effects' variance, for a square or a product to be a term


@dataclass(frozen=True)
class Terms:
    """Standardised columns, and their squares and products.

    ``factors`` gives each term's one or two columns, out of ``columns``, and ``units`` what its
    slope is divided by to be in the units of the data.
    """

    values: Floats
    factors: list[tuple[int, ...]]
    columns: list[str]
    units: Floats

    @classmethod
    def of(cls, model: Any, X: Any, trial: Trial) -> "Terms":
        """The modifiers' columns, the strongest first, and the curves that the fit has in them.

        A term that repeats earlier ones is left out.
        """
        encoder, weight = trial.encoder, trial.weight / trial.weight.sum()
        chosen = np.isin(encoder.covariates, model.modifiers_)[encoder.blocks]
        columns = np.flatnonzero(chosen & (np.ptp(trial.X, axis=0) > 0))
        Z = trial.X[:, columns] - weight @ trial.X[:, columns]
        scale = np.sqrt(weight @ Z**2)
        Z /= scale
        effects = model.rule_.effects(as_table(X).iloc[trial.rows])
        effects = effects - weight @ effects

        def explained(term: Floats) -> float:
            return float(np.sum((weight * term @ effects) ** 2) / (weight @ term**2 + 1e-9))

        ranked = np.argsort([-explained(z) for z in Z.T], kind="stable")[:MOST_TERMS].tolist()
        terms: dict[tuple[int, ...], Floats] = {}
        basis, total = np.ones((len(Z), 1)), np.sum(weight @ effects**2)
        for factors in [*combinations(ranked, 1), *combinations_with_replacement(ranked, 2)]:
            term = Z[:, factors].prod(axis=1)
            new = term - basis @ (weight * term @ basis)  # Gram-Schmidt
            variance = weight @ new**2
            if variance > 1e-6 and (len(factors) == 1 or explained(new) > _LEAST_SHARE * total):
                terms[factors] = term
                basis = np.column_stack([basis, new / np.sqrt(variance)])
        return cls(
            np.column_stack([Z[:, :0], *terms.values()]),
            [tuple(columns[list(factors)].tolist()) for factors in terms],
            encoder.columns,
            np.array([scale[list(factors)].prod() for factors in terms]),
        )

    @property
    def names(self) -> list[str]:
        return [" \u00d7 ".join(self.columns[j] for j in factors) for factors in self.factors]

    def prior(self, only: int | None = None) -> float:
        """The share of an error rate that these terms, or one of them alone, may spend.

        A choice of k out of D candidates has ``1 / ((k + 1) (k + 2) C(D, k))``, and these sum to
        less than 1 over all choices. Columns, and their products, are two such choices.
        """
        p, share = len(self.columns), 1.0
        factors = self.factors if only is None else [self.factors[only]]
        for order, candidates in ((1, p), (2, p * (p + 1) // 2)):
            k = sum(len(term) == order for term in factors)
            share /= (k + 1) * (k + 2) * comb(candidates, k)
        return share
