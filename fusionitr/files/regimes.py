"""Saved regimes: JSON that lists the saved rule of each stage."""

import json
from os import PathLike
from typing import Any

from fusionitr.errors import InputError
from fusionitr.files.rules import read_json, rule_from_dict, rule_to_dict
from fusionitr.files.writing import write_file
from fusionitr.regimes.rules import StagedRule, stage_name, within

FORMAT = "fusionitr-regime"


def save_regime(regime: Any, path: str | PathLike[str], overwrite: bool = False) -> None:
    """Write a fitted :class:`~fusionitr.Regime`, or a loaded one, as JSON with no patient's row."""
    rules = getattr(regime, "models_", getattr(regime, "rules", None))
    if rules is None:
        raise InputError(f"Only a fitted Regime can be saved, not this {type(regime).__name__}.")
    stages = ",\n".join(json.dumps(rule_to_dict(rule), allow_nan=False) for rule in rules)
    write_file(path, f'{{"format": "{FORMAT}", "stages": [\n{stages}\n]}}\n'.encode(), overwrite)


def load_regime(path: str | PathLike[str]) -> StagedRule:
    """Read a saved regime. It recommends exactly what the regime that was saved does."""
    return read_json(path, _regime)


def _regime(data: Any) -> StagedRule:
    if not (isinstance(data, dict) and data.get("format") == FORMAT):
        raise InputError(f'It is not a saved regime: it lacks "format": "{FORMAT}".')
    if not (isinstance(stages := data.get("stages"), list) and stages):
        raise InputError('The regime is damaged: it has no "stages".')
    rules = []
    for number, stage in enumerate(stages):
        with within(stage_name(number, len(stages))):
            rules.append(rule_from_dict(stage))
    return StagedRule(rules)
