"""Saved regimes: JSON that lists the saved rule of each stage."""

import json
from typing import Any

from fusionitr.errors import InputError
from fusionitr.files.opening import Place, opened, read_bytes
from fusionitr.files.rules import MAX_RULE_BYTES, rule_bytes, rule_from
from fusionitr.files.writing import write_file
from fusionitr.regimes.rules import StagedRule, stage_name, within

FORMAT = "fusionitr-regime"


def save_regime(regime: Any, path: Place, overwrite: bool = False) -> None:
    """Write a fitted :class:`~fusionitr.Regime`, or a loaded one, as JSON with no patient's row."""
    rules = getattr(regime, "models_", getattr(regime, "rules", None))
    if rules is None:
        raise InputError(f"Only a fitted Regime can be saved, not this {type(regime).__name__}.")
    stages = b",".join(map(rule_bytes, rules)).decode()
    write_file(path, f'{{"format": "{FORMAT}", "stages": [\n{stages}]}}\n'.encode(), overwrite)


def load_regime(path: Place) -> StagedRule:
    """Read a saved regime. It recommends exactly what the regime that was saved does."""
    with opened(path) as file:
        data, rules = json.loads(read_bytes(file, MAX_RULE_BYTES)), []
        if data.get("format") != FORMAT or not data.get("stages"):
            raise InputError(f'It is not a saved regime: it needs "format": "{FORMAT}" and stages.')
        for number, stage in enumerate(data["stages"]):
            with within(stage_name(number, len(data["stages"]))):
                rules.append(rule_from(stage))
    return StagedRule(rules)
