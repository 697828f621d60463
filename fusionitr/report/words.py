"""Numbers, lists and names as a reader is shown them."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

_SHORT = 36  # characters of arms' names that may stand for their group


def number(value: float) -> str:
    """Four significant digits, or a whole number of thousands.

    >>> [number(value) for value in (0.123456, -12345.6, float("nan"))]
    ['0.1235', '-12,346', '']
    """
    if math.isnan(value):
        return ""
    return f"{value:z,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:z.4g}"


def rounded(value: float, width: float) -> str:
    """A number to the digits that an interval of this width warrants, if there is one."""
    if math.isnan(value) or not 1e-5 < width < math.inf:
        return number(value)
    return f"{value:z,.{max(1 - math.floor(math.log10(width / 2)), 0)}f}"


def interval(estimate: float, lower: float, upper: float, width: float = 0.0) -> tuple[str, str]:
    """An estimate and its interval, rounded for this ``width`` or else for the interval's own.

    >>> interval(182.4, 28.1, 336.7), interval(0.6912, float("nan"), float("nan"))
    (('182', '28 to 337'), ('0.6912', ''))
    """
    middle, low, high = (rounded(x, width or upper - lower) for x in (estimate, lower, upper))
    return middle, f"{low} to {high}" * bool(upper - lower > 1e-10 * abs(estimate))


def ratio(estimate: float, lower: float, upper: float) -> tuple[str, str]:
    """A ratio and its interval, each to two significant digits, or more if they are close.

    >>> ratio(0.6912, 0.5312, 0.9011), ratio(12.34, 0.0456, 2222.2)
    (('0.69', '0.53 to 0.90'), ('12', '0.046 to 2,222'))
    """
    spread = min(2 * (upper - lower) / estimate, 2)
    middle, low, high = (rounded(x, x * spread) for x in (estimate, lower, upper))
    return middle, f"{low} to {high}" * bool(spread > 1e-10)


def percent(share: float) -> str:
    """A share, never rounded to all or to none.

    >>> [percent(share) for share in (0, 0.001, 0.5, 0.999, float("nan"))]
    ['0%', '<1%', '50%', '>99%', '']
    """
    if math.isnan(share):
        return ""
    return "<1%" if 0 < share < 0.01 else ">99%" if 0.99 < share < 1 - 1e-12 else f"{share:.0%}"


def probability(value: float) -> str:
    """A posterior probability, which a sample of the posterior cannot show to be 0 or 1."""
    if math.isnan(value):
        return ""
    return "<0.01" if value < 0.01 else ">0.99" if value > 0.99 else f"{value:.2f}"


def p_value(value: float) -> str:
    """A p-value, as journals print it."""
    return "" if math.isnan(value) else "<0.001" if value < 0.001 else f"{value:.3f}"


def several(items: Iterable[Any], most: int = 12, last: str = ", ") -> str:
    """Labels or names, cut short if they are many.

    >>> several("abc", last=" and "), several("abc", 2)
    ('a, b and c', 'a, b and 1 more')
    """
    words = list(map(str, items))
    if len(words) > most:
        return f"{', '.join(words[:most])} and {len(words) - most:,} more"
    return last.join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def named(arms: Sequence[Any], groups: Sequence[Sequence[Any]] = ()) -> str:
    """What to call an arm, or one of these groups.

    >>> groups = [["Lev", "Obs"], [7], [1, 2, 3, 4]]
    >>> [named(arms, groups) for arms in groups]
    ['{Lev, Obs}', 'arm 7', 'group 3']
    """
    if len(arms) == 1:
        return "arm " * (not isinstance(arms[0], str) or arms[0].isdigit()) + str(arms[0])
    if len(arms) <= 3 and len(several(arms)) <= _SHORT:
        return f"{{{several(arms)}}}"
    return f"group {list(groups).index(list(arms)) + 1}"
