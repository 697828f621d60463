"""Saved rules: JSON with a version number. The manual's page on files gives the format."""

import hashlib
import json
from math import inf
from typing import Any

import msgspec
import numpy as np
from msgspec import Struct

from fusionitr.errors import InputError
from fusionitr.files.opening import Place, opened, read_bytes
from fusionitr.files.writing import write_file
from fusionitr.inputs.covariates import Encoder
from fusionitr.inputs.links import SCALES, Link
from fusionitr.inputs.regions import Region
from fusionitr.inputs.terms import SHAPES, Factor, Term
from fusionitr.rule import Rule

FORMAT, VERSION = "fusionitr-rule", 2
MAX_RULE_BYTES = 250_000_000
"""Above the size of a rule with the most arms and columns that can be fitted."""

Label = str | bool | int | float


class Covariate(Struct):
    name: str
    levels: list[Label] | None = None
    fill: Label | None = None
    range: tuple[float, float] | None = None


class Arm(Struct):
    label: Label
    group: int
    share: float
    priority: int
    coefficients: list[float]


class Box(Struct):
    arm: int
    bounds: list[tuple[int, float | None, float | None]]


class Content(Struct):
    """The fields of the file. Those after ``arms`` came with version 2."""

    smaller_is_better: bool
    named: bool
    covariates: list[Covariate]
    arms: list[Arm]
    terms: tuple[tuple[Factor, ...], ...] = ()
    link: Link = Link()
    main: list[float] | None = None
    regions: tuple[Box, ...] = ()
    draws: list[list[list[float]]] | None = None


def save_rule(rule: Any, path: Place, overwrite: bool = False) -> None:
    """Write a :class:`~fusionitr.rule.Rule`, or the rule of a fitted SCAF, as JSON.

    The file holds labels, column names and coefficients, and no patient's row.
    """
    write_file(path, rule_bytes(rule), overwrite)


def load_rule(path: Place) -> Rule:
    """Read a saved rule. It recommends exactly what the rule that was saved does."""
    with opened(path) as file:
        return rule_from(json.loads(read_bytes(file, MAX_RULE_BYTES)))


def rule_bytes(rule: Any) -> bytes:
    """The contents of a rule's file. A region's infinite bounds become null."""
    if not isinstance(rule := getattr(rule, "rule_", rule), Rule):
        raise InputError(f"Only a Rule or a fitted SCAF can be saved, not this {type(rule)}.")
    if odd := [label for label in rule.treatments if not isinstance(label, Label)]:
        raise InputError(f"A saved rule's arms must be text or numbers, but one is {odd[0]!r}.")
    if not all(np.isfinite(x).all() for x in (rule.coef, rule.main, rule.draws) if x is not None):
        raise InputError("The rule has coefficients that are not finite.")
    encoder = rule.encoder
    covariates = [
        Covariate(name, encoder.levels.get(name), encoder.fill.get(name), rule.ranges.get(name))
        for name in encoder.covariates
    ]
    arms = list(map(Arm, rule.treatments, rule.group + 1, rule.shares, rule.priority, rule.coef))
    later: Any = ([t.factors for t in rule.terms], rule.link, rule.main, rule.regions, rule.draws)
    fields = Content(bool(rule.smaller_is_better), encoder.named, covariates, arms, *later)
    data = json.loads(msgspec.json.encode(fields, enc_hook=lambda array: array.tolist()))
    data = {"format": FORMAT, "version": VERSION, **data, "checksum": _checksum(data)}
    return msgspec.json.format(msgspec.json.encode(data)) + b"\n"


def rule_from(data: Any) -> Rule:
    """Check the plain data of any version of the format, and make the rule."""
    if not isinstance(data, dict) or data.pop("format", None) != FORMAT:
        raise InputError(f'It is not a saved rule: it lacks "format": "{FORMAT}".')
    if (version := data.pop("version", None)) not in range(1, VERSION + 1):
        raise InputError(f"Its format version, {version!r}, is not known here. Upgrade fusionitr.")
    checksum, content = data.pop("checksum", None), msgspec.convert(data, Content)
    _check(rule := _rule(content))
    # Another program may have reordered the fields, or written 1.0 as 1.
    forms = (lambda: data, lambda: _only(msgspec.to_builtins(content), data))
    if checksum is not None and all(checksum != _checksum(form()) for form in forms):
        raise InputError('It does not match its checksum. If you edited it, delete "checksum".')
    return rule


def _checksum(content: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(content, allow_nan=False).encode()).hexdigest()


def _only(content: Any, given: Any) -> Any:
    """The fields that were given, without the defaults of the others."""
    if isinstance(given, dict):
        return {name: _only(own, given[name]) for name, own in content.items() if name in given}
    return list(map(_only, content, given)) if isinstance(given, list) else content


def _rule(saved: Content) -> Rule:
    def by_covariate(field: str) -> dict[str, Any]:
        return {c.name: value for c in saved.covariates if (value := getattr(c, field)) is not None}

    def bound(j: int, low: float | None, high: float | None) -> tuple[int, float, float]:
        return j, -inf if low is None else low, inf if high is None else high

    names, arms = [covariate.name for covariate in saved.covariates], saved.arms
    rows = [arm.coefficients for arm in arms]
    return Rule(
        Encoder(names, by_covariate("levels"), saved.named, by_covariate("fill")),
        treatments=[arm.label for arm in arms],
        coef=np.array(rows if len({*map(len, rows)}) == 1 else []),
        group=np.array([arm.group for arm in arms]) - 1,
        shares=np.array([arm.share for arm in arms]),
        priority=np.array([arm.priority for arm in arms]),
        smaller_is_better=saved.smaller_is_better,
        terms=tuple(map(Term, saved.terms)),
        link=saved.link,
        main=None if saved.main is None else np.array(saved.main),
        ranges=by_covariate("range"),
        regions=tuple(Region(r.arm, tuple(bound(*b) for b in r.bounds)) for r in saved.regions),
        draws=None if saved.draws is None else np.array(saved.draws),
    )


def _check(rule: Rule) -> None:
    """Refuse fields that do not fit together."""

    def need(holds: object, cause: str) -> None:
        if not holds:
            raise InputError(f"The rule is damaged: {cause}.")

    encoder, link, arms = rule.encoder, rule.link, len(rule.treatments)
    for names in (rule.treatments, encoder.covariates, *encoder.levels.values()):
        need(len(set(names)) == len(names), "it names an arm, a covariate or a level twice")
    factors = [factor for term in rule.terms for factor in term.factors]
    need(all(term.factors for term in rule.terms), "a term is empty")
    need(all(f.shape in SHAPES and f.width >= 0 for f in factors), '"terms" has an unknown shape')
    used = {f.column for f in factors} | {b[0] for r in rule.regions for b in r.bounds}
    need(used <= set(range(len(encoder.columns))), 'a "column" does not exist')
    need(all(0 <= r.arm < arms for r in rule.regions), 'an "arm" does not exist')
    width = len(rule.columns)
    need(rule.coef.shape == (arms, width), f"it must have arms, each with {width} coefficients")
    if rule.main is not None or link.kind != "identity":
        need(np.array(rule.main).shape == (width,), f'"main" must have {width} coefficients')
    outcomes = {"identity": 0, "log": 0, "logit": 2}.get(link.kind, len(link.predictors) or None)
    need(link.kind in SCALES and len(link.outcomes) == outcomes, '"link" is incomplete')
    fit = rule.draws is None or rule.draws.shape[1:] == (arms, rule.varying.sum())
    need(fit, '"draws" do not fit the coefficients. If you edited these, set it to null')
