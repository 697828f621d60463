"""The scikit-learn style estimator."""

from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from fusionitr.errors import InputError
from fusionitr.inputs.arrays import Floats
from fusionitr.inputs.covariates import as_table
from fusionitr.inputs.folds import as_generator
from fusionitr.inputs.positions import positions
from fusionitr.inputs.trial import Trial, as_trial
from fusionitr.penalties import AnyPenalty
from fusionitr.propensity import estimate_propensity
from fusionitr.propensity.estimators import linearise
from fusionitr.propensity.overlap import find_regions
from fusionitr.propensity.scale import on_scale
from fusionitr.scaf.pipeline import run
from fusionitr.scaf.settings import Settings
from fusionitr.scaf.summary import Summary, summarise

if TYPE_CHECKING:
    from fusionitr.capacity import Assignment

_PUBLISHED: dict[str, Any] = {
    "loss": "squared",
    "effects": "linear",
    "main_effect": "linear",
    "joint": False,
    "adaptive": "iterated",
    "shrink": False,
    "criterion": "value",
    "balance": False,
}
_ROW_DATA = ("treatment", "propensity", "subject", "sample_weight", "event", "exposure")


class SCAF(BaseEstimator):
    """Supervised clustering of treatments by adaptive fusion (Ma, Zeng and Liu, 2022).

    A patient's predictor is ``main(z) + (1, x) @ coef[treatment]``, where the modifiers ``x`` are
    some of the covariates ``z``, or curves of them. There are two methods.

    **The averaging model**, the default, averages over the partitions of the arms and the sets of
    modifiers. The rule is its posterior mean, the tree is a fusion path with weights from that
    mean, and the groups are the cut of the tree with the least expected loss.

    **The path method** is the paper's: a group lasso finds the modifiers, a weighted fusion path
    joins the arms, and ``coef_`` is the convex solution at the chosen lambda. Each parameter that
    is marked *path* selects it, if it is not left as it is.

    Parameters
    ----------
    penalty : Penalty, optional
        *Path.* In place of the pairwise fusion. It sees standardised columns, the intercept first.
    loss : "auto", "squared", "logistic", "poisson", "cox", "huber" or a subclass of Loss
        "auto" is Cox's with ``event``, Poisson's with ``exposure``, logistic for an outcome with
        two values, and otherwise squared. The last two kinds are *path*.
    effects : "auto" or "linear"
        "auto" lets curves and products of covariates be modifiers, if the residuals call for them.
    main_effect : "auto", "linear" or a scikit-learn regressor
        The same for the main effect. A regressor is fitted to what the linear terms leave.
    missing : "raise" or "impute"
        Refuse gaps in the covariates, or fill them with the mean or the commonest level.
    horizon : float, optional
        For censored times, the time up to which survival is compared.
    group_by : "effects" or "slopes"
        With "slopes", arms are grouped whatever their intercepts.
    n_groups : int, optional
        Cut the tree into this many groups.
    screening : bool
        Choose the modifiers. If False, every covariate is one.
    shrink : bool
        *Path*, if False.
    lam : float, optional
        *Path.* Fix lambda, on the standardised scale, and tune nothing.
    criterion : "auto", "error", "value" or "bic"
        *Path.* Choose lambda by held-out loss, held-out normalised IPW value or BIC. Under the path
        method "auto" is "error", with groups that may be a coarser cut of the tree.
    refit : bool
        *Path.* Let ``coef_`` be the unpenalised refit of the groups.
    joint : bool
        *Path*, if False: the main effect is then fitted first, weighted by 1 / propensity.
    adaptive : True, False or "iterated"
        *Path*, unless True. Weight each term by ``min(cap, 1 / size)``: once, from the unfused
        fit; not at all; or again after each solve until the weights settle.
    group_norm : 2 or "inf"
        *Path*, unless 2. The norm of the group lasso.
    cap : float
        The largest weight. Sizes are in standard deviations of the outcome.
    n_lams : int
        The number of lambdas on the path, before it is refined.
    balance : "auto" or bool
        Weight the rows so that all arms have like patients. "auto" does so if propensities vary
        within arms and the model does not hold without.
    propensity_model : scikit-learn classifier, optional
        For propensities that are not given. See :func:`~fusionitr.propensity.estimate_propensity`.
    cv : int, splitter, list of (train, test) positions, or one fold label a row
        The folds of the path method.
    solver : "auto", "fista", "lagrangian", "clarabel" or "scs"
        The solver of every convex problem.
    smaller_is_better : bool
    n_jobs : int, optional
        joblib workers for the folds.
    random_state : int, optional

    Attributes
    ----------
    method_ : "averaging" or "path"
    treatments_ : list
        The sorted labels.
    groups_ : list of lists
        A cut of ``tree_``.
    modifiers_ : list of str
        The covariates that more likely than not change the effects, or that the group lasso kept.
    importance_ : Series
        For each covariate, the standard deviation of the effects along it; the largest first.
    coef_ : DataFrame
        Arms by intercept, encoded covariates and curves, summing to 0 over the arms. They are in
        the data's units, or are log odds ratios, log rate ratios or log hazard ratios.
    rule_ : Rule
    together_ : DataFrame or None
        Arms by arms: the probability that two share a group. None under the path method, as are:
    modifier_probability_ : Series or None
    support_ : DataFrame or None
        The merges of ``tree_``, each with the probability that all its arms share a group.
    path_, tree_, solution_, loss_, lam_
        The standardised fusion path on the modifiers, its tree, and the chosen convex solution
        with its loss, which holds the patients' rows, and its lambda.
    refitted_ : bool
        Whether ``coef_`` is an unpenalised refit of the groups.
    tuning_ : DataFrame
        The ``score`` under ``criterion_`` of each lambda, or of each cut of the tree.
    horizon_ : float or None
    outliers_ : list of int
        The positions of rows whose outcome was taken for a slip of the pen, and left out.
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

    # With scikit-learn's metadata routing on, searches hand these to fit and score unasked.
    __metadata_request__fit: ClassVar = dict.fromkeys(_ROW_DATA, True)
    __metadata_request__score: ClassVar = dict.fromkeys(_ROW_DATA, True)

    def __init__(
        self,
        penalty: AnyPenalty | None = None,
        *,
        loss: Any = "auto",
        effects: str = "auto",
        main_effect: Any = "auto",
        missing: str = "raise",
        horizon: float | None = None,
        group_by: str = "effects",
        n_groups: int | None = None,
        screening: bool = True,
        shrink: bool = True,
        lam: float | None = None,
        criterion: str = "auto",
        refit: bool = False,
        joint: bool = True,
        adaptive: bool | str = True,
        group_norm: Any = 2,
        cap: float = 100.0,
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
        self.loss = loss
        self.effects = effects
        self.main_effect = main_effect
        self.missing = missing
        self.horizon = horizon
        self.group_by = group_by
        self.n_groups = n_groups
        self.screening = screening
        self.shrink = shrink
        self.lam = lam
        self.criterion = criterion
        self.refit = refit
        self.joint = joint
        self.adaptive = adaptive
        self.group_norm = group_norm
        self.cap = cap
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
        *,
        event: Any = None,
        exposure: Any = None,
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
            Rows of one subject or centre share an effect, and a fold.
        sample_weight : (n,) numbers, optional
            Frequencies.
        event : (n,) booleans, or 0 and 1, optional
            Makes ``y`` a follow-up time, which ended in the event or was censored.
        exposure : (n,) numbers, optional
            Makes ``y`` a count over this much time.

        Notes
        -----
        Any argument after ``y`` may be the name of a column of ``X``, which is then no covariate.
        :meth:`score` reads the same columns, so scikit-learn's searches need nothing more.
        """
        values = treatment, propensity, subject, sample_weight, event, exposure
        settings, data = Settings.of(self), dict(zip(_ROW_DATA, values, strict=True))
        trial = _as_trial(X, y, data, settings.missing)
        analysis = run(trial, settings, as_generator(self.random_state))
        fit, outcome, covariates = analysis.fit, analysis.outcome, trial.encoder.covariates
        rule = fit.rule(outcome, settings.smaller_is_better, find_regions(trial))
        arms = pd.Index(trial.treatments, name="treatment", tupleize_cols=False)
        unit = outcome.scale if rule.link.kind == "identity" else 1.0

        self.method_ = "path" if settings.for_the_path else "averaging"
        self.rule_, self.treatments_, self.groups_ = rule, trial.treatments, rule.groups
        shown = rule.varying | (np.arange(len(rule.columns)) <= trial.X.shape[1])
        self.coef_ = pd.DataFrame(rule.coef, arms, rule.columns).loc[:, shown]
        importance = pd.Series(unit * fit.importance, covariates, name="importance")
        self.importance_ = importance.sort_values(ascending=False, kind="stable")
        self.modifiers_ = rule.modifiers
        self.together_ = self.modifier_probability_ = self.support_ = None
        if (belief := fit.belief) is not None:
            self.together_ = pd.DataFrame(belief.together, arms, arms.rename(None))
            self.modifier_probability_ = pd.Series(belief.modifies, covariates, name="probability")
            self.modifiers_ = [
                name for name in rule.modifiers if self.modifier_probability_[name] > 0.5
            ]
            self.support_ = fit.hierarchy.tree.merges.assign(
                support=belief.support(fit.hierarchy.tree)
            )
        self.path_, self.tree_ = fit.hierarchy.path, fit.hierarchy.tree
        self.solution_, self.loss_, self.lam_ = fit.solution, fit.solution.loss, fit.solution.lam
        self.tuning_, self.criterion_, self.refitted_ = fit.tuning, fit.criterion, settings.refit
        self.horizon_, self.outliers_ = outcome.horizon, analysis.slips.tolist()
        self.arm_sizes_ = pd.Series(trial.arm_sizes, arms, name="rows")
        self.thin_arms_ = arms[trial.arm_sizes < max(5, 2 * self.loss_.shape[1])].tolist()
        self.propensity_, self.balanced_ = analysis.propensities, analysis.balanced
        self.n_features_in_ = len(covariates)
        self.__dict__.pop("feature_names_in_", None)
        if trial.encoder.named:
            self.feature_names_in_ = np.array(covariates, dtype=object)
        self._regressor = analysis.regressor and (
            analysis.regressor[0],
            unit * analysis.regressor[1],
        )
        self._loss_name = outcome.loss.__name__
        self._named = {name: value for name, value in data.items() if isinstance(value, str)}
        return self

    def predict(
        self,
        X: Any,
        costs: Any = None,
        eligible: Any = None,
        *,
        extrapolate: bool = False,
        **limits: Any,
    ) -> np.ndarray:
        """One arm for each row, under any ``capacity``. See :meth:`fusionitr.rule.Rule.predict`."""
        check_is_fitted(self)
        return self.rule_.predict(X, costs, eligible, extrapolate=extrapolate, **limits)

    def assign(
        self, X: Any, costs: Any = None, eligible: Any = None, **limits: Any
    ) -> "Assignment":
        """Arms under limits, with shadow prices. See :meth:`fusionitr.rule.Rule.assign`."""
        check_is_fitted(self)
        return self.rule_.assign(X, costs, eligible, **limits)

    def predict_proba(
        self,
        X: Any,
        propensity: Any = None,
        costs: Any = None,
        eligible: Any = None,
        *,
        extrapolate: bool = False,
    ) -> Floats:
        """The paper's randomised rule. See :meth:`fusionitr.rule.Rule.predict_proba`."""
        check_is_fitted(self)
        return self.rule_.predict_proba(X, propensity, costs, eligible, extrapolate=extrapolate)

    def predict_outcome(self, X: Any) -> Floats:
        """The (n, M) expected outcomes under each arm: means, probabilities, rates or survival."""
        check_is_fitted(self)
        if self._regressor is None:
            return self.rule_.outcomes(X)
        model, factor = self._regressor
        return self.rule_.outcomes(X, factor * model.predict(self.rule_.encoder.transform(X)))

    def score(
        self,
        X: Any,
        y: Any,
        treatment: Any = None,
        propensity: Any = None,
        subject: Any = None,
        sample_weight: Any = None,
        *,
        event: Any = None,
        exposure: Any = None,
    ) -> float:
        """The rule's doubly robust value on new rows, with the model's own predicted outcomes.

        Larger is better, so with ``smaller_is_better`` it is the value's negative. It is NaN if
        no row received what the rule recommends. For an interval, use
        :func:`~fusionitr.rule_value`.
        """
        check_is_fitted(self)
        values = treatment, propensity, subject, sample_weight, event, exposure
        given = zip(_ROW_DATA, values, strict=True)
        data = self._named | {name: value for name, value in given if value is not None}
        if "treatment" not in data:
            raise InputError(
                "score needs treatment, which GridSearchCV and cross_val_score do not pass on by "
                "default. Put it in X and give its column's name, as in treatment='arm', or call "
                "sklearn.set_config(enable_metadata_routing=True) first."
            )
        trial = _as_trial(X, y, data, self.missing)
        received = estimate_propensity(trial, self.propensity_model, random_state=0).received
        best = positions(self.predict(X, extrapolate=True).tolist(), self.treatments_, "The rule")
        modelled = self.predict_outcome(X)[trial.rows, best[trial.rows]]
        arms = pd.Index(self.treatments_, tupleize_cols=False).get_indexer(trial.treatments)
        ratio = (arms[trial.arm] == best[trial.rows]) / received
        residual = on_scale(trial, self.horizon_)[0].y - modelled  # it counts only in followers
        value = linearise(trial, "dr", ratio, modelled, residual, shares=False).estimate
        return -value if self.smaller_is_better else value

    def summary(self) -> Summary:
        """What was found and how, to print or to show in a notebook."""
        check_is_fitted(self)
        return summarise(self)


def _as_trial(X: Any, y: Any, data: dict[str, Any], missing: str) -> Trial:
    """Row data that are given as names are taken out of ``X``."""
    if named := {name: value for name, value in data.items() if isinstance(value, str)}:
        table = as_table(X)
        for name, column in named.items():
            if column not in table:
                raise InputError(f"{name} is {column!r}, but X has no column of that name.")
        data = data | {name: table[column] for name, column in named.items()}
        X = table.drop(columns=list(named.values()))
    return as_trial(X, y, **data, missing=missing)
