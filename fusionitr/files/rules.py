"""Saved rules: JSON with a version number. The manual's page on files gives the format."""

import hashlib
import json
import math
from collections.abc import Callable
from dataclasses import asdict, replace
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from fusionitr.errors import InputError
from fusionitr.files.cells import check_bytes
from fusionitr.files.writing import write_file
from fusionitr.inputs.covariates import Encoder
from fusionitr.inputs.links import SCALES, Link
from fusionitr.inputs.regions import Region
from fusionitr.inputs.terms import SHAPES, Factor, Term
from fusionitr.rule import Rule

FORMAT = "fusionitr-rule"
VERSION = 2
MAX_RULE_BYTES = 250_000_000
"""Above the size of a rule with the most arms and columns that can be fitted."""

Content = TypeVar("Content")

_LABEL = (str, int, float, bool)
_NUMBER = (int, float)


def save_rule(rule: Any, path: str | PathLike[str], overwrite: bool = False) -> None:
    """Write a :class:`~fusionitr.rule.Rule`, or the rule of a fitted SCAF, as JSON.

    The file holds labels, column names and coefficients, and no patient's row.
    """
    write_file(path, rule_bytes(rule), overwrite)


def load_rule(path: str | PathLike[str]) -> Rule:
    """Read a saved rule. It recommends exactly what the rule that was saved does."""
    return read_json(path, rule_from_dict)


def read_json(path: str | PathLike[str], convert: Callable[[Any], Content]) -> Content:
    """Read a file of rules and convert it, with the file's name in any error."""
    path = Path(path)
    try:
        check_bytes(path.stat().st_size, MAX_RULE_BYTES)
        return convert(json.loads(path.read_bytes()))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except InputError as error:
        raise InputError(f"{path.name}: {error}") from None
    except (ValueError, OverflowError, RecursionError) as error:
        raise InputError(f"{path.name} is damaged, or is not a saved rule ({error}).") from None


def rule_bytes(rule: Any) -> bytes:
    """The contents of a rule's file, with one line for each covariate, arm, term and draw."""

    def layout(value: Any) -> str:
        if not (isinstance(value, list) and value and isinstance(value[0], list | dict)):
            return json.dumps(value, allow_nan=False)
        rows = (json.dumps(row, ensure_ascii=False, allow_nan=False) for row in value)
        return "[\n    " + ",\n    ".join(rows) + "\n  ]"

    lines = ",\n".join(f'  "{name}": {layout(value)}' for name, value in rule_to_dict(rule).items())
    return f"{{\n{lines}\n}}\n".encode()


def rule_to_dict(rule: Any) -> dict[str, Any]:
    """A rule, or that of a fitted SCAF, as the plain data of its file."""
    rule = getattr(rule, "rule_", rule)
    if not isinstance(rule, Rule):
        raise InputError(f"Only a Rule or a fitted SCAF can be saved, not this {type(rule)}.")
    for label in rule.treatments:
        if not _is(label, _LABEL):
            raise InputError(f"A saved rule's arms must be text or numbers, but one is {label!r}.")
    content = _content(rule, VERSION)
    return {"format": FORMAT, "version": VERSION, **content, "checksum": _checksum(content)}


def rule_from_dict(data: Any) -> Rule:
    """Check the plain data of any version of the format, and make the rule."""
    if not isinstance(data, dict) or data.get("format") != FORMAT:
        raise InputError(f'It is not a saved rule: it lacks "format": "{FORMAT}".')
    if not 1 <= (version := _field(data, "version", (int,))) <= VERSION:
        advice = "Upgrade fusionitr to read it." if version > VERSION else "It is damaged."
        raise InputError(f"It has format version {version}, and {VERSION} is known here. {advice}")
    rule = _linear_rule(data)
    if version > 1:
        rule = _with_version_2(rule, data)
    if rule.coef.shape != (len(rule.treatments), width := len(rule.columns)):
        raise _damaged(f"it must have arms, each with {width} coefficients")
    if rule.main is not None and len(rule.main) != width:
        raise _damaged(f'"main" must have {width} coefficients')
    if rule.draws is not None and rule.draws.shape[1:] != (len(rule.coef), rule.varying.sum()):
        raise _damaged('"draws" do not fit the coefficients. If you edited these, set it to null')
    if "checksum" in data and data["checksum"] != _checksum(_content(rule, version)):
        raise _damaged('it does not match its checksum. If you edited it, delete "checksum"')
    return rule


def _content(rule: Rule, version: int) -> dict[str, Any]:
    encoder = rule.encoder
    numbers = (rule.group + 1, rule.shares.astype(float), rule.priority, rule.coef + 0.0)
    covariates = [{"name": name, "levels": encoder.levels.get(name)} for name in encoder.covariates]
    content = {
        "smaller_is_better": bool(rule.smaller_is_better),
        "named": encoder.named,
        "covariates": covariates,
        "arms": [
            dict(zip(("label", "group", "share", "priority", "coefficients"), arm, strict=True))
            for arm in zip(rule.treatments, *(values.tolist() for values in numbers), strict=True)
        ],
    }
    if version == 1:
        return content
    for entry, name in zip(covariates, encoder.covariates, strict=True):
        limits = rule.ranges.get(name)
        entry |= {"fill": encoder.fill.get(name), "range": limits and list(limits)}
    link = {name: list(v) if isinstance(v, tuple) else v for name, v in asdict(rule.link).items()}
    return content | {
        "terms": [[asdict(factor) for factor in term.factors] for term in rule.terms],
        "link": link,
        "main": None if rule.main is None else rule.main.tolist(),
        "regions": [
            {
                "arm": r.arm,
                "bounds": [[x if math.isfinite(x) else None for x in b] for b in r.bounds],
            }
            for r in rule.regions
        ],
        "draws": None if rule.draws is None else rule.draws.tolist(),
    }


def _checksum(content: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()


def _linear_rule(data: dict[str, Any]) -> Rule:
    """What version 1 holds."""
    covariates, arms = _list(data, "covariates", (dict,)), _list(data, "arms", (dict,))
    names = _distinct([_field(entry, "name", (str,)) for entry in covariates], "covariate")
    levels = {
        entry["name"]: _distinct(_list(entry, "levels", _LABEL), "level")
        for entry in covariates
        if entry.get("levels")
    }
    rows = [_list(arm, "coefficients", _NUMBER) for arm in arms]
    return Rule(
        Encoder(names, levels, _field(data, "named", (bool,))),
        _distinct([_field(arm, "label", _LABEL) for arm in arms], "arm"),
        coef=np.array(rows if len(set(map(len, rows))) == 1 else [], dtype=float),
        group=np.array([_field(arm, "group", (int,)) for arm in arms], dtype=np.intp) - 1,
        shares=np.array([_field(arm, "share", _NUMBER) for arm in arms], dtype=float),
        priority=np.array([_field(arm, "priority", (int,)) for arm in arms], dtype=np.intp),
        smaller_is_better=_field(data, "smaller_is_better", (bool,)),
    )


def _with_version_2(rule: Rule, data: dict[str, Any]) -> Rule:
    """Add the curves, the outcome's scale, the fill, where the rule applies, and its draws."""
    encoder, fill, ranges = rule.encoder, {}, {}
    for entry, name in zip(data["covariates"], encoder.covariates, strict=True):
        if entry.get("fill") is not None:
            fill[name] = _field(entry, "fill", _LABEL if name in encoder.levels else _NUMBER)
        if entry.get("range") is not None and name not in encoder.levels:
            low, high = _list(entry, "range", _NUMBER)
            ranges[name] = (low, high)
    columns, arms = range(len(encoder.columns)), range(len(rule.treatments))

    def factor(entry: dict[str, Any]) -> Factor:
        numbers = (_field(entry, name, _NUMBER) for name in ("knot", "low", "high"))
        return Factor(_among(entry, "column", columns), _among(entry, "shape", SHAPES), *numbers)

    def bound(given: list[Any]) -> tuple[int, float, float]:
        entry = dict(zip(("column", "low", "high"), given, strict=True))
        low, high = (_field(entry, side, (*_NUMBER, type(None))) for side in ("low", "high"))
        sides = (-math.inf if low is None else low, math.inf if high is None else high)
        return _among(entry, "column", columns), *sides

    terms = [_list({"terms": term}, "terms", (dict,)) for term in _list(data, "terms", (list,))]
    regions = [
        Region(_among(entry, "arm", arms), tuple(map(bound, _list(entry, "bounds", (list,)))))
        for entry in _list(data, "regions", (dict,))
    ]
    link, main, draws = _link(_field(data, "link", (dict,))), None, None
    if data.get("main") is not None or link.kind != "identity":
        main = np.array(_list(data, "main", _NUMBER), dtype=float)
    if data.get("draws") is not None:
        draws = np.array(_list(data, "draws", (list,)))
    if not all(terms) or not (draws is None or (draws.dtype == float and np.isfinite(draws).all())):
        raise _damaged("a term is empty, or a draw is not a number")
    return replace(
        rule,
        encoder=replace(encoder, fill=fill),
        terms=tuple(Term(tuple(map(factor, term))) for term in terms),
        link=link,
        main=main,
        ranges=ranges,
        regions=tuple(regions),
        draws=draws,
    )


def _link(data: dict[str, Any]) -> Link:
    kind, horizon = _among(data, "kind", SCALES), _field(data, "horizon", (*_NUMBER, type(None)))
    predictors, outcomes = (tuple(_list(data, k, _NUMBER)) for k in ("predictors", "outcomes"))
    if len(outcomes) != {"identity": 0, "log": 0, "logit": 2}.get(kind, len(predictors) or -1):
        raise _damaged('"link" has the wrong number of outcomes')
    return Link(kind, predictors, outcomes, horizon)


def _is(value: Any, kinds: tuple[type, ...]) -> bool:
    return type(value) in kinds and (type(value) is not float or math.isfinite(value))


def _among(data: dict[str, Any], name: str, choices: Any) -> Any:
    if _field(data, name, (int, str)) not in choices:
        raise _damaged(f'"{name}" cannot be {data[name]!r}')
    return data[name]


def _field(data: dict[str, Any], name: str, kinds: tuple[type, ...]) -> Any:
    if not _is(data.get(name), kinds):
        raise _damaged(f'"{name}" is missing, or is not of the right type')
    return data.get(name)


def _list(data: dict[str, Any], name: str, kinds: tuple[type, ...]) -> list[Any]:
    items = _field(data, name, (list,))
    if not all(_is(item, kinds) for item in items):
        raise _damaged(f'"{name}" has an entry that is not of the right type')
    return items


def _distinct(items: list[Any], kind: str) -> list[Any]:
    if len(set(items)) < len(items):
        raise _damaged(f"it names one {kind} twice")
    return items


def _damaged(cause: str) -> InputError:
    return InputError(f"The rule is damaged: {cause}.")
