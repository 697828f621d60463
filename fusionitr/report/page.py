"""The report as one HTML page. The template escapes all text, and pictures are inert images."""

import re

import jinja2
import numpy as np

from fusionitr.evaluation.results import METHODS
from fusionitr.inputs.covariates import counted
from fusionitr.plots import style
from fusionitr.plots.series import MOST_SERIES
from fusionitr.report import sheets, text, words
from fusionitr.report.claims import claims
from fusionitr.report.coefficients import RATIOS
from fusionitr.report.findings import Findings
from fusionitr.report.pictures import Pictures

_MOST_SLOPES = 3


def render(found: Findings, pictures: Pictures, versions: dict[str, str]) -> str:
    """Fill the template."""
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters.update(
        number=lambda value: _signed(words.number(value)),
        signed=_signed,
        percent=words.percent,
        probability=words.probability,
        counted=counted,
        named=lambda arm: words.named([arm]),
    )
    model, rule, compared = found.model, found.model.rule_, found.group_comparison
    colours = style.group_colours(model.groups_)
    return pages.get_template("report.html").render(
        report=found,
        model=model,
        text=text,
        claims=claims(found),
        pictures=pictures.addresses(),
        arms=sheets.arms(found),
        pairs=sheets.pairs(found, MOST_SERIES, _MOST_SLOPES),
        modifiers=sheets.modifiers(found),
        coefficients=sheets.coefficients(found, MOST_SERIES),
        bounds={}
        if compared is None
        else {g[0]: b for g, b in compared.within[["group", "bound"]].to_numpy()},
        colours=[colours[group[0]] for group in model.groups_],
        some_groups=found.coefficients["arms"].nunique() > MOST_SERIES,
        reweighted=not np.allclose(found.weight, found.trial.weight),
        ratio=RATIOS.get(rule.link.kind),
        methods=METHODS,
        versions=versions,
    )


def _signed(numbers: str) -> str:
    return re.sub("(?<!e)-", "\u2212", numbers)
