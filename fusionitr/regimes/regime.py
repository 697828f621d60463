"""The estimator of a regime."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from fusionitr.errors import InputError
from fusionitr.inputs.learners import final_step
from fusionitr.regimes.learning import learn
from fusionitr.regimes.rules import StagedRule, stage_name, within
from fusionitr.regimes.stages import as_stages
from fusionitr.regimes.value import RegimeEvaluation, cross_fitted


class Regime(BaseEstimator):
    """A rule for each of several decisions in a row, learned by backward Q-learning.

    :mod:`fusionitr.regimes.learning` gives the recursion. With one stage it is that estimator.

    Parameters
    ----------
    stages : list of SCAF
        One for each decision, in order of time. They are copied, and never changed. Any estimator
        with SCAF's ``fit``, ``predict``, ``predict_outcome`` and ``treatments_`` will do, as will
        a pipeline that ends in one.

    Attributes
    ----------
    models_ : list
        Each stage's fitted model, with its own groups, modifiers and tree.
    patients_ : list of int
        How many rows faced each decision.

    Examples
    --------
    >>> from fusionitr import SCAF
    >>> from fusionitr.datasets import make_two_stage
    >>> data = make_two_stage("delayed", 1000, arms=(4, 6), random_state=0)
    >>> regime = Regime([SCAF(random_state=0)] * 2).fit(data.X, data.rewards, data.treatment)
    >>> [model.groups_ for model in regime.models_]
    [[[1, 3], [2, 4]], [[1, 4], [2, 5], [3, 6]]]
    """

    def __init__(self, stages: Sequence[Any]) -> None:
        self.stages = stages

    def fit(
        self,
        X: Sequence[Any],
        y: Any,
        treatment: Sequence[Any],
        propensity: Sequence[Any] | None = None,
        subject: Any = None,
        sample_weight: Any = None,
        *,
        event: Any = None,
        exposure: Any = None,
    ) -> Self:
        """Fit the stages, from the last to the first.

        Parameters
        ----------
        X : list of tables
            What is known of each patient at each decision, such as earlier arms and responses.
            Every table has a row for every patient.
        y : (n,) values, or a list of them
            The final outcome, or each stage's part of a sum.
        treatment : list of (n,) labels
            Missing, after the first stage, for a patient who did not face that decision. The rest
            of that patient's row at that stage, but for ``y``, is ignored.
        propensity : list, optional
            Each stage's, in any form that :meth:`SCAF.fit` takes, or None.
        subject, sample_weight
            As in :meth:`SCAF.fit`, for all stages.
        event, exposure
            Refused: censored times and rates do not add up over stages.
        """
        if event is not None or exposure is not None:
            raise InputError(
                "A regime cannot take censored times or counts with an exposure, since they do "
                "not add up over stages. Use an outcome that is known for every patient, such as "
                "being alive at a time that all were followed to."
            )
        count = len(self._learners())
        stages = as_stages(count, X, y, treatment, propensity, subject, sample_weight)
        self.models_ = learn(self.stages, stages)
        self.patients_ = [int(np.count_nonzero(stage.weight)) for stage in stages]
        return self

    def predict(self, X: Any, stage: int = 0, **options: Any) -> np.ndarray:
        """The arm for each patient who faces this decision; the first is ``stage=0``.

        ``options``, such as ``eligible``, go to the stage's own ``predict``. Earlier stages were
        learned for later ones without them.
        """
        check_is_fitted(self)
        return StagedRule(self.models_).predict(X, stage, **options)

    def summary(self) -> str:
        """Each stage's summary, in words."""
        check_is_fitted(self)
        count, parts = len(self.models_), []
        for k, (model, patients) in enumerate(zip(self.models_, self.patients_, strict=True)):
            later = "; effects are on the total, if the best arms follow" * (k < count - 1)
            title = f"{stage_name(k, count)}: {patients:,} of {self.patients_[0]:,} patients{later}"
            parts.append(f"{title}\n{'=' * len(title)}\n{final_step(model)[0].summary()}")
        return "\n\n".join(parts)

    def cross_fitted_value(
        self,
        X: Sequence[Any],
        y: Any,
        treatment: Sequence[Any],
        propensity: Sequence[Any] | None = None,
        subject: Any = None,
        sample_weight: Any = None,
        *,
        level: float = 0.95,
        cv: Any = 5,
        randomised: bool = False,
        random_state: Any = 0,
    ) -> RegimeEvaluation:
        """The value of the regimes that these stages learn, each judged on rows it has not seen.

        It needs no earlier ``fit``, and changes none. The standard error takes the folds' regimes
        as fixed. ``randomised`` judges a draw from each stage's best group, which more rows have
        followed. The other parameters are those of :func:`regime_value`.
        """
        learners = self._learners()
        stages = as_stages(len(learners), X, y, treatment, propensity, subject, sample_weight)
        return cross_fitted(learners, stages, level, cv, randomised, random_state)

    def _learners(self) -> Sequence[Any]:
        stages = self.stages
        if not (isinstance(stages, list | tuple) and stages):
            raise InputError("stages must be a list of estimators, such as [SCAF(), SCAF()].")
        lasts = [final_step(learner)[0] for learner in stages]
        for k, learner in enumerate(lasts):
            with within(stage_name(k, len(stages))):
                if isinstance(learner, type) or not hasattr(learner, "predict_outcome"):
                    raise InputError(f"It needs an estimator such as SCAF(), not {learner!r}.")
                if learner.smaller_is_better != lasts[0].smaller_is_better:
                    raise InputError("smaller_is_better must be the same at every stage.")
                loss = getattr(learner, "loss", None)
                if loss in ("logistic", "poisson") and k < len(stages) - 1:
                    raise InputError(
                        f"loss={loss!r} serves only the last stage. An earlier one is fitted to a "
                        "corrected total, which can be any number."
                    )
        return stages
