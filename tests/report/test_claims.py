"""The first paragraph keeps its three kinds of statement apart."""

from itertools import combinations
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from fusionitr.report.claims import claims

NOT_ALIKE = ". That does not show them to be alike"


def said(partition, differ=(), alike=None, above=(), p_value=0.5, smaller_is_better=False):
    """The claims when these pairs of groups differ, and these arms are above the control "a"."""
    groups, arms = list(map(tuple, partition)), sorted("".join(partition))
    pairs = pd.DataFrame(list(combinations(groups, 2)), columns=["first", "second"])
    shown = np.isin(pairs.index, differ)
    between = SimpleNamespace(
        pairs=pairs.assign(differ=shown, p_value=np.where(shown, 0.01, 0.5)),
        within=pd.DataFrame(
            {"group": groups, "equivalent": [g in (alike or ()) for g in partition]}
        ),
        margin=None if alike is None else 2.5,
        p_value=p_value,
        level=0.95,
    )
    table = pd.DataFrame({"lower": np.where(np.isin(arms, above), 1, -1), "upper": 2}, arms)
    against = SimpleNamespace(arms=table, control="a", smaller_is_better=smaller_is_better)
    model = SimpleNamespace(groups_=list(map(list, partition)))
    found = SimpleNamespace(model=model, group_comparison=between, arm_comparison=against)
    return list(claims(found).values())


def test_one_group_is_not_called_alike():
    assert said(["abc"]) == [
        "none (p = 0.500 for any difference among the arms)",
        "none, since no margin was given",
        f"any two arms{NOT_ALIKE}",
    ]
    assert said(["abc"], p_value=1e-5)[0].endswith("not shown which (p < 0.001)")


def test_each_pair_and_group_falls_under_one_heading():
    assert said(["ab", "cd", "e"], differ=[0, 1], alike=["cd"]) == [
        "{a, b} from {c, d} (p = 0.010); {a, b} from e (p = 0.010)",
        "the arms within {c, d}, to within 2.5",
        "{c, d} from e; the arms within {a, b}" + NOT_ALIKE,
    ]
    assert said(["ab", "c"], differ=[0], alike=["ab"])[2] == "none"


@pytest.mark.parametrize(("smaller", "side"), [(False, "better"), (True, "worse")])
def test_an_arm_that_differs_from_the_control_is_told_apart_from_it(smaller, side):
    differ, _, rest = said(["a", "b"], above=["b"], smaller_is_better=smaller)
    assert (differ, rest) == (f"on average, b is {side} than a", "none")
    assert said(["abc"], above=["b"])[2] == f"any two arms, except as above{NOT_ALIKE}"


def test_many_pairs_are_counted():
    differ, _, rest = said(list("abcde"), differ=range(5))
    assert differ == rest.removesuffix(NOT_ALIKE) == "5 of the 10 pairs of arms"
