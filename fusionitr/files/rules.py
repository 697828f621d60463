"""Saved rules: JSON with a version number. The manual's page on files gives the format."""

import hashlib
import json
import math
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from fusionitr.errors import InputError
from fusionitr.files.cells import check_bytes
from fusionitr.files.writing import write_file
from fusionitr.inputs.covariates import Encoder
from fusionitr.rule import Rule

FORMAT = "fusionitr-rule"
VERSION = 1
MAX_RULE_BYTES = 250_000_000
"""Above the size of a rule with the most arms and columns that can be fitted."""

_LABEL = (str, int, float, bool)
_NUMBER = (int, float)


def save_rule(rule: Any, path: str | PathLike[str], overwrite: bool = False) -> None:
    """Write a :class:`~fusionitr.rule.Rule`, or the rule of a fitted SCAF, as JSON.

    The file holds labels, column names and coefficients, and no patient's row.
    """
    write_file(path, rule_bytes(rule), overwrite)


def load_rule(path: str | PathLike[str]) -> Rule:
    """Read a saved rule. It recommends exactly what the rule that was saved does."""
    path = Path(path)
    try:
        check_bytes(path.stat().st_size, MAX_RULE_BYTES)
        return _checked(json.loads(path.read_bytes()))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except InputError as error:
        raise InputError(f"{path.name}: {error}") from None
    except (ValueError, OverflowError, RecursionError) as error:
        raise InputError(f"{path.name} is damaged, or is not a saved rule ({error}).") from None


def rule_bytes(rule: Any) -> bytes:
    """The contents of a rule's file, with one line for each covariate and each arm."""
    rule = getattr(rule, "rule_", rule)
    if not isinstance(rule, Rule):
        raise InputError(f"Only a Rule or a fitted SCAF can be saved, not this {type(rule)}.")
    for label in rule.treatments:
        if not _is(label, _LABEL):
            raise InputError(f"A saved rule's arms must be text or numbers, but one is {label!r}.")

    def layout(value: Any) -> str:
        if not (isinstance(value, list) and value):
            return json.dumps(value)
        rows = (json.dumps(row, ensure_ascii=False, allow_nan=False) for row in value)
        return "[\n    " + ",\n    ".join(rows) + "\n  ]"

    content = _content(rule)
    fields = {"format": FORMAT, "version": VERSION, **content, "checksum": _checksum(content)}
    lines = ",\n".join(f'  "{name}": {layout(value)}' for name, value in fields.items())
    return f"{{\n{lines}\n}}\n".encode()


def _content(rule: Rule) -> dict[str, Any]:
    encoder = rule.encoder
    numbers = (rule.group + 1, rule.shares.astype(float), rule.priority, rule.coef + 0.0)
    return {
        "smaller_is_better": bool(rule.smaller_is_better),
        "named": encoder.named,
        "covariates": [
            {"name": name, "levels": encoder.levels.get(name)} for name in encoder.covariates
        ],
        "arms": [
            dict(zip(("label", "group", "share", "priority", "coefficients"), arm, strict=True))
            for arm in zip(rule.treatments, *(values.tolist() for values in numbers), strict=True)
        ],
    }


def _checksum(content: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()


def _checked(data: Any) -> Rule:
    if not isinstance(data, dict) or data.get("format") != FORMAT:
        raise InputError(f'It is not a saved rule: it lacks "format": "{FORMAT}".')
    if (version := _field(data, "version", (int,))) != VERSION:
        advice = "Upgrade fusionitr to read it." if version > VERSION else "It is damaged."
        raise InputError(f"It has format version {version}, and {VERSION} is known here. {advice}")
    rule = _rule(data)
    if "checksum" in data and data["checksum"] != _checksum(_content(rule)):
        raise _damaged('it does not match its checksum. If you edited it, delete "checksum"')
    return rule


def _rule(data: dict[str, Any]) -> Rule:
    covariates, arms = _list(data, "covariates", (dict,)), _list(data, "arms", (dict,))
    names = _distinct([_field(entry, "name", (str,)) for entry in covariates], "covariate")
    levels = {
        entry["name"]: _distinct(_list(entry, "levels", _LABEL), "level")
        for entry in covariates
        if entry.get("levels")
    }
    encoder = Encoder(names, levels, _field(data, "named", (bool,)))
    rows = [_list(arm, "coefficients", _NUMBER) for arm in arms]
    if {len(row) for row in rows} != {width := 1 + len(encoder.columns)}:
        raise _damaged(f"it must have arms, each with {width} coefficients")
    rule = Rule(
        encoder,
        _distinct([_field(arm, "label", _LABEL) for arm in arms], "arm"),
        coef=np.array(rows, dtype=float),
        group=np.array([_field(arm, "group", (int,)) for arm in arms], dtype=np.intp) - 1,
        shares=np.array([_field(arm, "share", _NUMBER) for arm in arms], dtype=float),
        priority=np.array([_field(arm, "priority", (int,)) for arm in arms], dtype=np.intp),
        smaller_is_better=_field(data, "smaller_is_better", (bool,)),
    )
    _, first, twin = np.unique(rule.group, return_index=True, return_inverse=True)
    if (rule.coef != rule.coef[first[twin]]).any():
        raise _damaged("two arms of one group have different coefficients")
    return rule


def _is(value: Any, kinds: tuple[type, ...]) -> bool:
    return type(value) in kinds and (type(value) is not float or math.isfinite(value))


def _field(data: dict[str, Any], name: str, kinds: tuple[type, ...]) -> Any:
    if not _is(data.get(name), kinds):
        raise _damaged(f'"{name}" is missing, or is not of the right type')
    return data[name]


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
