"""A report, and the forms that it comes in."""

import html
from dataclasses import asdict
from functools import cached_property
from importlib import metadata
from os import PathLike
from platform import python_version
from typing import Any

from fusionitr.files import table_bytes, write_folder
from fusionitr.files.rules import rule_bytes
from fusionitr.report import claims, terminal, text
from fusionitr.report.coefficients import RATIOS
from fusionitr.report.findings import Findings

FILES = ("report.html", "rule.json", "dendrogram.png", "arms.csv", "coefficients.csv")
_LIBRARIES = ("fusionitr", "numpy", "scipy", "scikit-learn", "pandas", "numba", "cvxpy", "clarabel")


class Report(Findings):
    """The result of :func:`make_report`. Print it, show it in a notebook, or :meth:`save` it.

    Attributes
    ----------
    model : fitted SCAF
    evaluation : Evaluation or None
        The cross-fitted value. If it or a comparison could not be had, ``notes`` says why.
    group_comparison, arm_comparison : GroupComparison and ArmComparison, or None
    stability : DataFrame or None
    verification : Verification
    arms, groups : DataFrame
        One row for each: sizes, outcomes, how sure a group is, and who is given it.
    modifiers : DataFrame
        Each covariate's importance and probability, the most important first.
    coefficients : DataFrame
        For each group and term, the effect or ratio against ``control``, with its interval.
    profiles : DataFrame
        The modifiers' means among the patients who are given each group.
    regions, outliers : DataFrame
        Where an arm is never given, and the rows that were left out as slips of the pen.
    objection : str or None
        Why the rule must not be used as it stands.
    source : TrialFile or None
        The file that the data came from, if a command read them.
    """

    def __repr__(self) -> str:
        return terminal.summary(self)

    def _repr_html_(self) -> str:
        frame = 'title="Report" sandbox style="width: 100%; height: 40em; border: 0"'
        return f'<iframe {frame} srcdoc="{html.escape(self.html)}"></iframe>'

    @cached_property
    def html(self) -> str:
        """One page that needs no other file, no script and no network."""
        from fusionitr.report.page import render

        return render(self, self._pictures, self.versions)

    @cached_property
    def _pictures(self) -> Any:
        from fusionitr.report.pictures import Pictures

        return Pictures.of(self)

    @property
    def versions(self) -> dict[str, str]:
        """Of the installed libraries that bear on the numbers."""
        found = {name: list(metadata.distributions(name=name)) for name in _LIBRARIES}
        known = {name: copies[0].version for name, copies in found.items() if copies}
        return {**known, "Python": python_version()}

    def to_dict(self) -> dict[str, Any]:
        """The findings as lists, numbers and tables: what ``fusionitr fit --json`` prints."""
        model, check, link = self.model, self.verification, self.model.rule_.link
        return {
            "summary": {
                "groups": text.finding(self),
                **claims.claims(self),
                "rule": text.rule(self),
            },
            "method": model.method_,
            "treatments": model.treatments_,
            "groups": model.groups_,
            "together": None if model.together_ is None else model.together_.to_numpy(),
            "modifiers": model.modifiers_,
            "importance": self.modifiers,
            "smaller_is_better": model.smaller_is_better,
            "scale": link.scale,
            "horizon": model.horizon_,
            "ratio": RATIOS.get(link.kind),
            "control": self.control,
            "lambda": model.lam_,
            "refitted": model.refitted_,
            "coefficients": {"columns": model.coef_.columns, "rows": model.coef_.to_numpy()},
            "group_coefficients": self.coefficients,
            "arms": self.arms,
            "comparison": self._comparison(),
            "regions": self.regions,
            "outliers": self.outliers,
            "value": self._value(),
            "stability": None if self.stability is None else self.stability.to_numpy(),
            "verification": {
                "verdict": check.verdict,
                "covers": text.verified(model),
                "converged": check.solution.converged,
                "kkt_residual": check.solution.kkt_residual,
                "gap": check.gap,
                "duality_gap": check.solution.duality_gap,
            },
            "columns": self.source and self.source.columns,
            "notes": text.alarms(self) + self.notes,
            "settings": self.settings,
            "versions": self.versions,
        }

    def save(self, folder: str | PathLike[str], overwrite: bool = False) -> None:
        """Write :meth:`files` into a folder, all together or not at all."""
        write_folder(folder, self.files(), overwrite)

    def files(self) -> dict[str, bytes]:
        """The page, the rule, the picture of the path and two tables, by file name."""
        coefficients = self.model.coef_.reset_index(names="arm", allow_duplicates=True)
        contents = [
            self.html.encode(),
            rule_bytes(self.model),
            self._pictures.png(),
            table_bytes(self.arms),
            table_bytes(coefficients),
        ]
        return dict(zip(FILES, contents, strict=True))

    def _comparison(self) -> dict[str, Any] | None:
        groups, arms = self.group_comparison, self.arm_comparison
        if groups is None or arms is None:
            return None
        return {
            "p_value": groups.p_value,
            "pairs": groups.pairs,
            "slopes": groups.slopes,
            "margin": groups.margin,
            "within": groups.within,
            "best_arm": arms.best,
            "best_mean": asdict(arms.best_mean),
            "best_difference": arms.best_difference and asdict(arms.best_difference),
        }

    def _value(self) -> dict[str, Any] | None:
        if (judged := self.evaluation) is None:
            return None
        estimates = {"rule": judged.value, "single_arm": judged.best_arm_value, "gain": judged.gain}
        return {name: asdict(e) for name, e in estimates.items()} | {"best_arm": judged.best_arm}
