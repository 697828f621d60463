"""The interface that the baselines share with ``SCAF``."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from fusionitr.inputs.arrays import Floats, Ints
from fusionitr.inputs.covariates import Encoder, as_table
from fusionitr.inputs.folds import as_generator, make_folds, shuffled_rows
from fusionitr.inputs.limits import check_entries
from fusionitr.inputs.trial import Trial, as_trial
from fusionitr.propensity.scale import on_scale
from fusionitr.rule import Rule


class Baseline(BaseEstimator):
    """Recommends the arm with the best predicted outcome; among equals, that with most rows.

    Parameters
    ----------
    cv : int, splitter or fold labels
        The folds that tune it.
    smaller_is_better : bool
    random_state : int, optional
    missing : "raise" or "impute"
    horizon : float, optional
        For censored times, which are replaced by a transformation whose mean is the mean survival
        up to then. Counts are replaced by rates, and weighted by their exposure.
    """

    def __init__(
        self,
        cv: Any = 5,
        smaller_is_better: bool = False,
        random_state: Any = None,
        *,
        missing: str = "raise",
        horizon: float | None = None,
    ):
        self.cv = cv
        self.smaller_is_better = smaller_is_better
        self.random_state = random_state
        self.missing = missing
        self.horizon = horizon

    def fit(
        self,
        X: Any,
        y: Any,
        treatment: Any,
        propensity: Any = None,
        subject: Any = None,
        sample_weight: Any = None,
        *,
        event: Any = None,
        exposure: Any = None,
    ) -> Self:
        """Fit to data as described in :func:`~fusionitr.inputs.trial.as_trial`."""
        data = (X, y, treatment, propensity, subject, sample_weight)
        trial = as_trial(*data, event=event, exposure=exposure, missing=self.missing)
        rng = as_generator(self.random_state)
        folds, order = make_folds(trial, self.cv, rng), shuffled_rows(trial, rng)
        plain, self._scale = on_scale(trial, self.horizon)
        if trial.exposure is not None:
            plain = replace(plain, weight=trial.weight * trial.exposure * self._scale.unit)
        self._fit(plain.take(order), folds[order], rng)
        self.horizon_ = self._scale.horizon
        self.treatments_, self.encoder_ = trial.treatments, trial.encoder
        # Choosing among predicted outcomes is the linear rule whose covariates are those outcomes.
        arms, sizes = np.arange(trial.n_arms), trial.arm_sizes
        self._choice = Rule(
            Encoder([f"x{arm}" for arm in arms], {}, named=False),
            trial.treatments,
            coef=np.eye(len(arms), len(arms) + 1, k=1),
            group=arms,
            shares=sizes / sizes.sum(),
            priority=np.argsort(np.argsort(-sizes, kind="stable")),
            smaller_is_better=self.smaller_is_better,
        )
        return self

    def predict_outcome(self, X: Any) -> Floats:
        """The (n, M) expected outcomes under each arm, kept inside their possible range."""
        outcomes = np.asarray(self._table(X))
        return self._scale.clip(outcomes)

    def predict(self, X: Any, costs: Any = None, eligible: Any = None) -> np.ndarray:
        """One arm for each row; see :meth:`fusionitr.rule.Rule.predict`."""
        table = self._table(X)
        return self._choice.predict(table, costs, eligible)

    def predict_proba(
        self, X: Any, propensity: Any = None, costs: Any = None, eligible: Any = None
    ) -> Floats:
        """The (n, M) chances of a draw, by propensity, among the arms that tie for best."""
        table = self._table(X)
        return self._choice.predict_proba(table, propensity, costs, eligible)

    def _table(self, X: Any) -> Any:
        check_is_fitted(self)
        matrix = self.encoder_.transform(X)
        check_entries(len(matrix) * len(self.treatments_), "The table of outcomes")
        outcomes = self._outcomes(matrix)
        return pd.DataFrame(outcomes, as_table(X).index) if hasattr(X, "iloc") else outcomes

    def _fit(self, trial: Trial, folds: Ints, rng: np.random.Generator) -> None:
        raise NotImplementedError

    def _outcomes(self, X: Floats) -> Floats:
        raise NotImplementedError
