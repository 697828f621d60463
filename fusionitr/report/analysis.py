"""Fit, judge and check a rule, and keep what was found."""

import html
from dataclasses import asdict, dataclass, field
from functools import cached_property, partial
from importlib import metadata
from os import PathLike
from platform import python_version
from typing import Any

import pandas as pd
from sklearn.base import clone
from tqdm.auto import tqdm

from fusionitr.errors import InputError
from fusionitr.evaluation import Evaluation, cross_fitted_value
from fusionitr.files import table_bytes, write_folder
from fusionitr.files.rules import rule_bytes
from fusionitr.files.trial import TrialFile
from fusionitr.inference.settings import check_between, position
from fusionitr.inputs.trial import as_trial
from fusionitr.propensity.overlap import Overlap
from fusionitr.report import tables, text
from fusionitr.scaf import SCAF, group_stability
from fusionitr.solvers import Solution, Verification
from fusionitr.solvers.verification import CONIC, compare

MOST_CONIC_TERMS = 60_000
"""With more pairs of arms times columns than this, a conic solver would take many minutes."""

FILES = ("report.html", "rule.json", "dendrogram.png", "arms.csv", "coefficients.csv")
_LIBRARIES = ("fusionitr", "numpy", "scipy", "scikit-learn", "pandas", "numba", "cvxpy", "clarabel")


@dataclass(frozen=True, eq=False, repr=False)
class Report:
    """The result of :func:`make_report`. Print it, show it in a notebook, or :meth:`save` it.

    Attributes
    ----------
    model : fitted SCAF
    evaluation : Evaluation or None
        The cross-fitted value. If there is none, ``notes`` says why.
    stability : DataFrame or None
    verification : Verification
    arms, groups : DataFrame
        One row for each: sizes, overlap, stability and who is given it.
    profiles : DataFrame
        The modifiers' means among the patients who are given each group.
    source : TrialFile or None
        The file that the data came from, if a command read them.
    """

    model: SCAF
    evaluation: Evaluation | None
    stability: pd.DataFrame | None
    verification: Verification
    arms: pd.DataFrame
    groups: pd.DataFrame
    profiles: pd.DataFrame
    notes: list[str]
    settings: dict[str, Any] = field(default_factory=dict)
    source: TrialFile | None = None

    def __repr__(self) -> str:
        return text.summary(self)

    def _repr_html_(self) -> str:
        frame = 'title="Report" sandbox style="width: 100%; height: 40em; border: 0"'
        return f'<iframe {frame} srcdoc="{html.escape(self.html)}"></iframe>'

    @cached_property
    def html(self) -> str:
        """One page that needs no other file, no script and no network."""
        from fusionitr.report.page import render

        return render(self)

    @property
    def versions(self) -> dict[str, str]:
        """Of the installed libraries that bear on the numbers."""
        found = {name: list(metadata.distributions(name=name)) for name in _LIBRARIES}
        known = {name: copies[0].version for name, copies in found.items() if copies}
        return {**known, "Python": python_version()}

    def to_dict(self) -> dict[str, Any]:
        """The findings as lists, numbers and tables: what ``fusionitr fit --json`` prints."""
        model, check, judged = self.model, self.verification, self.evaluation
        value = None
        if judged is not None:
            estimates = {"rule": judged.value, "single_arm": judged.best_arm_value}
            value = {name: asdict(e) for name, e in (estimates | {"gain": judged.gain}).items()}
            value |= {"best_arm": judged.best_arm}
        return {
            "treatments": model.treatments_,
            "groups": model.groups_,
            "modifiers": model.modifiers_,
            "smaller_is_better": model.smaller_is_better,
            "lambda": model.lam_,
            "refitted": model.refitted_,
            "coefficients": {"columns": model.coef_.columns, "rows": model.coef_.to_numpy()},
            "arms": self.arms,
            "value": value,
            "stability": None if self.stability is None else self.stability.to_numpy(),
            "verification": {
                "verdict": check.verdict,
                "converged": check.solution.converged,
                "kkt_residual": check.solution.kkt_residual,
                "gap": check.gap,
            },
            "columns": self.source and self.source.columns,
            "notes": self.notes,
            "settings": self.settings,
            "versions": self.versions,
        }

    def save(self, folder: str | PathLike[str], overwrite: bool = False) -> None:
        """Write :meth:`files` into a folder, all together or not at all."""
        write_folder(folder, self.files(), overwrite)

    def files(self) -> dict[str, bytes]:
        """The page, the rule, the dendrogram and two tables, by file name."""
        from fusionitr.report.page import dendrogram_png

        coefficients = self.model.coef_.reset_index(names="arm", allow_duplicates=True)
        contents = [
            self.html.encode(),
            rule_bytes(self.model),
            dendrogram_png(self.model),
            table_bytes(self.arms),
            table_bytes(coefficients),
        ]
        return dict(zip(FILES, contents, strict=True))


def make_report(
    model: SCAF,
    X: Any,
    y: Any,
    treatment: Any,
    propensity: Any = None,
    subject: Any = None,
    sample_weight: Any = None,
    *,
    event: Any = None,
    exposure: Any = None,
    control: Any = None,
    margin: float | None = None,
    folds: int = 5,
    n_resamples: int = 0,
    n_jobs: int | None = None,
    progress: bool = False,
) -> Report:
    """Fit a copy of ``model``, cross-fit its value, resample its groups and verify its optimum.

    The data are as in :meth:`SCAF.fit`, and the model's ``random_state`` seeds every step.

    Parameters
    ----------
    folds, n_resamples : int
        Each fold and each resample is a further fit. With 0, that part is left out.
    n_jobs : int, optional
        Folds and resamples fitted at once.
    progress : bool
        Show progress bars.
    """
    data: dict[str, Any] = {"X": X, "y": y, "treatment": treatment, "propensity": propensity}
    data |= {"subject": subject, "sample_weight": sample_weight}
    data |= {"event": event, "exposure": exposure}
    shared = {"n_jobs": n_jobs, "random_state": model.random_state}
    bar = partial(tqdm, disable=not progress, leave=False)
    with bar(total=1, bar_format="Fitting the rule"):
        fitted = clone(model).fit(**data)
    notes, evaluation, stability = [], None, None
    try:  # data that can be fitted may be too few to split
        if folds:
            watch = partial(bar, desc="Cross-fitting its value", unit="fold")
            evaluation = cross_fitted_value(model, **data, cv=folds, progress=watch, **shared)
    except InputError as error:
        notes.append(f"The rule's value could not be cross-fitted. On part of the rows: {error}")
    try:
        if n_resamples:
            stability = group_stability(
                model, **data, n_resamples=n_resamples, progress=progress, **shared
            )
    except InputError as error:
        notes.append(f"The groups could not be resampled. On part of the rows: {error}")
    with bar(total=1, bar_format="Checking the optimum"):
        check = _checked(fitted.solution_, notes)

    trial = as_trial(**data, missing=model.missing)
    given = fitted.predict(X, extrapolate=True)[trial.rows]
    overlap = Overlap.find(trial) if evaluation is None else evaluation.overlap
    if control is not None:
        position(control, trial.treatments)
    if margin is not None:
        check_between(margin, "margin")
    by_arm = tables.arms(fitted, trial, given, evaluation).assign(no_overlap_share=overlap.shares)
    by_group = tables.groups(by_arm, stability)
    notes = text.cautions(fitted, by_group) + notes
    if objection := overlap.objection(pd.Index(trial.treatments).get_indexer(given)):
        notes.insert(0, f"Do not use this rule as it stands. Its value is {objection}.")
    settings = {"model": " ".join(repr(model).split()), "folds": folds, "resamples": n_resamples}
    profiles = tables.profiles(fitted, trial, given)
    return Report(fitted, evaluation, stability, check, by_arm, by_group, profiles, notes, settings)


def _checked(solution: Solution, notes: list[str]) -> Verification:
    """Compare with the conic solvers in turn, until one gives an accurate reference."""
    arms, columns = solution.coef.shape
    check = Verification(solution, (), {})
    if arms * (arms - 1) // 2 * columns > MOST_CONIC_TERMS:
        notes.append("The problem is too large for a conic solver, so none was run.")
        return check
    for solver in CONIC:
        if not check.accurate:
            check = compare(solution, (solver,), {})
    return check
