"""The scikit-learn style estimator."""

from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from fusionitr.inputs.arrays import Floats
from fusionitr.inputs.folds import as_generator
from fusionitr.inputs.learners import chunks
from fusionitr.inputs.trial import Trial, as_trial
from fusionitr.penalties import Penalty
from fusionitr.rule import Rule
from fusionitr.scaf.candidates import Kind
from fusionitr.scaf.choice import preference
from fusionitr.scaf.design import intercept_name
from fusionitr.scaf.pilot import Pilot
from fusionitr.scaf.pipeline import run
from fusionitr.scaf.ridge import Fit
from fusionitr.scaf.settings import Settings
from fusionitr.scaf.summary import Summary, summarise

_PUBLISHED: dict[str, Any] = {
    "main_effect": "linear",
    "joint": False,
    "adaptive": "iterated",
    "search": False,
    "shrink": False,
    "refit": False,
    "criterion": "value",
    "balance": False,
}


class SCAF(BaseEstimator):
    """Supervised clustering of treatments by adaptive fusion (Ma, Zeng and Liu, 2022).

    The model is ``y = main(z) + (1, x) @ coef[treatment] + noise``, where the modifiers ``x`` are
    some of the covariates ``z``. A group lasso finds the modifiers, a weighted fusion path joins
    arms with like coefficients into a tree, and the rule gives each patient the best group.

    Parameters
    ----------
    penalty : Penalty, optional
        In place of the pairwise fusion. It sees standardised columns, the intercept first. Its
        tree is never overruled by a search.
    main_effect : "auto", "linear" or a scikit-learn regressor
        "auto" adds curves, steps and products to the linear terms if the residuals call for them.
    joint : bool
        Fit the main effect with the arms' effects, or else first, weighted by 1 / propensity.
    screening : bool
        Choose the modifiers. If False, every covariate is one.
    group_norm : 2 or "inf"
        The norm of the group lasso.
    adaptive : True, False or "iterated"
        Weight each pair of arms by ``min(cap, 1 / distance)``: once, from the unfused fit; not at
        all; or again after each solve until the weights settle. If a convex penalty takes no
        weights, the loss gives every arm equal weight instead.
    cap : float
        The largest weight. Distances are in standard deviations of the outcome.
    search : bool
        Improve the path's best partition by merging groups and moving arms.
    shrink, refit : bool
        Offer empirical Bayes fits, and unpenalised refits, beside the path's penalised ones.
    criterion : "auto", "error", "value" or "bic"
        "auto" keeps the simplest fit that is not clearly beaten. The others keep the best
        held-out squared error, held-out normalised IPW value, or BIC.
    lam, n_groups : optional
        Fix lambda, on the standardised scale, or the number of groups, and tune nothing. The
        groups are searched for anew, so they can differ from a cut of another fit's ``tree_``.
    n_lams : int
        The number of lambdas that are scored.
    balance : "auto" or bool
        Weight the rows so that all arms have like patients. "auto" does so if propensities vary
        within arms and the linear model does not hold.
    propensity_model : scikit-learn classifier, optional
        For propensities that are not given. See :func:`~fusionitr.propensity.estimate_propensity`.
    cv : int, splitter, list of (train, test) positions, or one fold label a row
    solver : "auto", "fista", "clarabel" or "scs"
        The solver of every convex problem.
    smaller_is_better : bool
    n_jobs : int, optional
        joblib workers for the folds.
    random_state : int, optional

    Attributes
    ----------
    treatments_ : list
        The sorted labels.
    groups_ : list of lists
        A cut of ``tree_``. Arms of one group have identical rows of ``coef_``.
    modifiers_ : list of str
    coef_ : DataFrame
        Arms by intercept and encoded covariates, in the data's units, summing to 0 over the arms.
    rule_ : Rule
    refitted_ : bool
        Whether ``coef_`` is an unpenalised refit of the groups.
    path_, tree_, solution_, loss_, lam_
        The standardised fusion path on the modifiers, its tree, and the convex solution that has
        the chosen groups, with its loss and lambda.
    searched_ : bool
        Whether the weights of ``tree_`` came from searched groups. It is then no evidence for them.
    initial_tree_ : ClusterTree
        The tree whose weights owe nothing to the search.
    tuning_ : DataFrame
        A row for each candidate fit, with its ``score`` under ``criterion_`` and the standard
        error ``se`` of its gap to the chosen one. The chosen score is flattered by the choice.
    arm_sizes_ : Series
    thin_arms_ : list
        Arms with under 5 rows, or under 2 for each of their coefficients.
    propensity_ : Propensities
    balanced_ : bool
        Whether balancing weights were used.

    Examples
    --------
    >>> from fusionitr.datasets import make_scenario
    >>> data = make_scenario(1, 400, random_state=0)
    >>> model = SCAF(random_state=0).fit(data.X, data.y, data.treatment)
    >>> model.groups_, model.modifiers_
    ([[1, 2, 3, 4, 5], [6, 7, 8, 9, 10]], ['Z1', 'Z2'])
    """

    def __init__(
        self,
        penalty: Penalty | None = None,
        *,
        main_effect: Any = "auto",
        joint: bool = True,
        screening: bool = True,
        group_norm: Any = 2,
        adaptive: bool | str = True,
        cap: float = 100.0,
        search: bool = True,
        shrink: bool = True,
        refit: bool = True,
        criterion: str = "auto",
        lam: float | None = None,
        n_groups: int | None = None,
        n_lams: int = 20,
        balance: bool | str = "auto",
        propensity_model: Any = None,
        cv: Any = 5,
        solver: str = "auto",
        smaller_is_better: bool = False,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.penalty = penalty
        self.main_effect = main_effect
        self.joint = joint
        self.screening = screening
        self.group_norm = group_norm
        self.adaptive = adaptive
        self.cap = cap
        self.search = search
        self.shrink = shrink
        self.refit = refit
        self.criterion = criterion
        self.lam = lam
        self.n_groups = n_groups
        self.n_lams = n_lams
        self.balance = balance
        self.propensity_model = propensity_model
        self.cv = cv
        self.solver = solver
        self.smaller_is_better = smaller_is_better
        self.n_jobs = n_jobs
        self.random_state = random_state

    @classmethod
    def as_published(cls, **settings: Any) -> Self:
        """The paper's Algorithm 1 and its tuning. Any parameter may be given to override it."""
        return cls(**(_PUBLISHED | settings))

    def fit(
        self,
        X: Any,
        y: Any,
        treatment: Any = None,
        propensity: Any = None,
        subject: Any = None,
        sample_weight: Any = None,
    ) -> Self:
        """Find the modifiers, the groups and the rule.

        Parameters
        ----------
        X : table or (n, p) array
            Text and categorical columns are encoded.
        y, treatment : (n,) values
        propensity : (n,) or (n, M) probabilities, optional
            Of the arm that each row received, or of every arm. Estimated if left out.
        subject : (n,) labels, optional
            Rows of one subject share a fold and count once in a standard error.
        sample_weight : (n,) numbers, optional
            Frequencies.
        """
        settings = Settings.of(self)
        trial = as_trial(X, y, treatment, propensity, subject, sample_weight)
        selection, first, fusion, solution = run(trial, settings, as_generator(self.random_state))
        fit, pilot = selection.chosen.fit, fusion.pilot
        rule = _rule(fit, pilot, trial, settings.smaller_is_better)

        self.rule_, self.treatments_ = rule, trial.treatments
        self.groups_, self.modifiers_ = rule.groups, rule.modifiers
        arms = pd.Index(trial.treatments, name="treatment", tupleize_cols=False)
        self.coef_ = pd.DataFrame(rule.coef, arms, [intercept_name(trial), *trial.encoder.columns])
        self.refitted_ = selection.chosen.kind in (Kind.REFIT, Kind.GROUPS_REFIT)
        self.path_, self.tree_, self.initial_tree_ = fusion.path, fusion.tree, first.tree
        self.searched_ = fusion is not first
        self.solution_, self.loss_, self.lam_ = solution, solution.loss, solution.lam
        self.tuning_, self.criterion_ = selection.tuning, settings.criterion_name
        self.arm_sizes_ = pd.Series(trial.arm_sizes, arms, name="rows")
        self.thin_arms_ = arms[trial.arm_sizes < max(5, 2 * len(fit.x))].tolist()
        self.propensity_, self.balanced_ = selection.propensities, selection.balanced
        self.n_features_in_ = len(trial.encoder.covariates)
        self.__dict__.pop("feature_names_in_", None)
        if trial.encoder.named:
            self.feature_names_in_ = np.array(trial.encoder.covariates, dtype=object)
        self._design, self._main = pilot.design, selection.main.copy()
        self._main[fit.x] += fit.coef.mean(axis=0)
        return self

    def predict(self, X: Any, costs: Any = None, eligible: Any = None) -> np.ndarray:
        """One arm for each row. See :meth:`fusionitr.rule.Rule.predict`."""
        check_is_fitted(self)
        return self.rule_.predict(X, costs, eligible)

    def predict_proba(
        self, X: Any, propensity: Any = None, costs: Any = None, eligible: Any = None
    ) -> Floats:
        """The paper's randomised rule. See :meth:`fusionitr.rule.Rule.predict_proba`."""
        check_is_fitted(self)
        return self.rule_.predict_proba(X, propensity, costs, eligible)

    def predict_outcome(self, X: Any) -> Floats:
        """The (n, M) expected outcomes under each arm."""
        check_is_fitted(self)
        outcomes, matrix, design = (
            self.rule_.effects(X),
            self.rule_.encoder.transform(X),
            self._design,
        )
        for rows in chunks(len(matrix), len(self._main)):
            main = design.table(matrix[rows])[:, :-1] @ self._main
            outcomes[rows] += (design.centre[-1] + design.scale[-1] * main)[:, None]
        return outcomes

    def summary(self) -> Summary:
        """What was found and how, to print or to show in a notebook."""
        check_is_fitted(self)
        return summarise(self, self._design)


def _rule(fit: Fit, pilot: Pilot, trial: Trial, smaller_is_better: bool) -> Rule:
    """The fit in the data's units, centred over the arms."""
    centred = (fit.coef - fit.coef.mean(axis=0)) * (np.ptp(fit.coef, axis=0) > 1e-7)
    coef = pilot.design.in_user_units(fit.x, centred) + 0.0
    shares = trial.arm_sizes / trial.weight.sum()
    priority = np.argsort(preference(fit, pilot.moments, trial.arm_sizes, smaller_is_better))
    labels = fit.labels
    return Rule(trial.encoder, trial.treatments, coef, labels, shares, priority, smaller_is_better)
