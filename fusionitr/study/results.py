"""The runs of a simulation study, and their tables."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fusionitr.errors import InputError
from fusionitr.inputs.covariates import listed

KEYS = ["world", "n", "estimator", "seed"]
SHOWN = ("regret", "recovery", "rand_index", "seconds")
TITLES = {"recovery": "Exact recovery", "rand_index": "Adjusted Rand index", "n": "n"}

_LATEX = str.maketrans(
    {mark: f"\\{mark}" for mark in "&%$#_{}"}
    | {mark: f"{{{mark}}}" for mark in "[]*"}  # these would be read as part of a row's end
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
)


@dataclass(frozen=True, eq=False, repr=False)
class Study:
    """What :func:`simulation_study` found.

    Attributes
    ----------
    runs : table
        A row for each ``world``, ``n``, ``estimator`` and ``seed``, with the ``regret`` and
        ``misclassification`` on new patients, the exact ``recovery`` of the groups (0 or 1), their
        adjusted ``rand_index``, the number of ``groups``, the fit's ``seconds``, and any further
        measures. To set runs made elsewhere beside these, use ``Study(pd.concat([...]))``.

    Examples
    --------
    >>> runs = {"estimator": ["a", "a", "b", "b"], "seed": [0, 1, 0, 1], "regret": [1, 3, 2, 6]}
    >>> study = Study(pd.DataFrame(runs).assign(world="w", n=100))
    >>> study.table()["Regret"].tolist()
    ['2.0 (1.0)', '4.0 (2.0)']
    >>> study.ratios("b").to_numpy()
    array([[0.5, 0. ]])
    """

    runs: pd.DataFrame

    def __post_init__(self) -> None:
        if absent := [key for key in KEYS if key not in self.runs]:
            raise InputError(f"The runs lack the columns {listed(absent)}.")
        if self.runs.duplicated(KEYS).any():
            raise InputError("Two runs have the same world, n, estimator and seed.")

    def __repr__(self) -> str:
        return f"Mean (Monte Carlo standard error)\n{self.table().to_string()}"

    def summary(self, measures: str | Sequence[str] | None = None) -> pd.DataFrame:
        """The ``mean`` of each measure and its Monte Carlo standard error, ``se``."""
        every = self.runs.columns.drop(KEYS).tolist()
        names = every if measures is None else np.atleast_1d(measures).tolist()
        self._refuse_unknown(names, every, "measure")
        found = self.runs.groupby(KEYS[:3], sort=False)[names].agg(["mean", "sem"])
        return self._in_order(found.rename(columns={"sem": "se"}, level=1))

    def ratios(self, reference: str, measure: str = "regret") -> pd.DataFrame:
        """Each estimator's mean over the reference's, on the seeds that both ran.

        For ``r = mean(a) / mean(b)``, the standard error is that of the paired differences
        ``a - r * b``, divided by ``mean(b)``.
        """
        self._refuse_unknown([reference], self.runs["estimator"].unique().tolist(), "estimator")
        self._refuse_unknown([measure], self.runs.columns.drop(KEYS).tolist(), "measure")
        runs = self.runs[KEYS].assign(a=self.runs[measure])
        chosen = runs["estimator"] == reference
        theirs = runs[chosen].drop(columns="estimator").rename(columns={"a": "b"})
        pairs = runs[~chosen].merge(theirs).dropna().set_index(KEYS[:3])
        means = pairs.groupby(KEYS[:3])[["a", "b"]].transform("mean")
        ratio = means["a"] / means["b"]
        linearised = pairs.assign(ratio=ratio, se=(pairs["a"] - ratio * pairs["b"]) / means["b"])
        cells = linearised.groupby(KEYS[:3], sort=False)
        return self._in_order(cells.agg({"ratio": "first", "se": "sem"}))

    def table(self, measures: str | Sequence[str] | None = None) -> pd.DataFrame:
        """The summary as text, "mean (standard error)", to the error's second digit."""
        summary = self.summary(
            [m for m in SHOWN if m in self.runs] if measures is None else measures
        )
        cells = {
            self.title(name): [_with_error(*pair) for pair in summary[name].to_numpy()]
            for name in summary.columns.unique(0)
        }
        return pd.DataFrame(cells, summary.index)

    def to_latex(self, measures: str | Sequence[str] | None = None) -> str:
        """:meth:`table` as a ``tabular`` for the booktabs package. Labels are escaped."""
        table = self.table(measures)
        lines = [rf"\begin{{tabular}}{{lrl{'r' * table.shape[1]}}}", r"\toprule"]
        lines.append(_latex_row([*map(self.title, KEYS[:3]), *table.columns]))
        last = None
        for (world, n, estimator), cells in table.iterrows():
            if (world, n) != last:
                lines.append(r"\midrule")
            start = ("", "") if (world, n) == last else (world, n)
            lines.append(_latex_row([*start, estimator, *cells]))
            last = (world, n)
        return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", ""])

    @staticmethod
    def title(measure: str) -> str:
        """A column's name as a heading."""
        return TITLES.get(measure, str(measure)[:1].upper() + str(measure)[1:])

    def _in_order(self, table: pd.DataFrame) -> pd.DataFrame:
        """Sort by world, size and estimator, each in the order in which they were given."""

        def position(level: pd.Index) -> pd.Index:
            return pd.Index(pd.Index(self.runs[level.name].unique()).get_indexer(level))

        return table.sort_index(key=position)

    @staticmethod
    def _refuse_unknown(names: list[str], known: list[str], what: str) -> None:
        if unknown := [name for name in names if name not in known]:
            raise InputError(f"The study has no {what} {listed(unknown)}; it has {listed(known)}.")


def _with_error(mean: float, error: float) -> str:
    if np.isnan(mean):
        return ""
    if not error > 1e-12 * abs(mean):
        return f"{mean:.3g}" if np.isnan(error) else f"{mean:.3g} (0)"
    digits = max(0, 1 - int(np.floor(np.log10(error))))
    return f"{mean:.{digits}f} ({error:.{digits}f})"


def _latex_row(cells: Sequence[Any]) -> str:
    texts = (re.sub(r"[\s\x00-\x1f]+", " ", str(cell)).translate(_LATEX) for cell in cells)
    return " & ".join(texts) + r" \\"
