"""The five recruitment problems of Deng, Pineau and Murphy (2011)."""

from dataclasses import dataclass

import numpy as np

from fusionitr.errors import InputError
from fusionitr.inputs.arrays import Floats

RECRUITMENT_PROBLEMS = ("DS1", "DS2", "DS3", "DS4", "DS-CBASP")


@dataclass(frozen=True, eq=False)
class RecruitmentProblem:
    """Outcome ``means`` and ``variances``, (subpopulations, arms), and each ``prevalence``."""

    name: str
    means: Floats
    variances: Floats
    prevalence: Floats

    def __repr__(self) -> str:
        subpopulations, arms = self.means.shape
        return f"RecruitmentProblem({self.name}: {subpopulations} subpopulations, {arms} arms)"


def make_recruitment_problem(name: str) -> RecruitmentProblem:
    """Return DS1, DS2, DS3, DS4 or DS-CBASP.

    The slides print only the first two rows and the last of DS3's variances, 5, 10 and 640.
    We read them as doubling.

    >>> make_recruitment_problem("DS4").variances[0]
    array([ 100., 1000.])
    """
    crossing = [[1, 4], [2, 2], [4, 1], [2, 2]]
    one_noisy = [[1000, 1000]] + 3 * [[100, 100]]
    problems = {
        "DS1": (crossing, one_noisy, 4 * [0.25]),
        "DS2": (crossing, one_noisy, [0.1, 0.3, 0.3, 0.3]),
        "DS3": (8 * [[2, 2]], [2 * [5 * 2**i] for i in range(8)], 8 * [0.125]),
        "DS4": (crossing, 4 * [[100, 1000]], 4 * [0.25]),
        "DS-CBASP": (
            [[10.9, 16.2], [9.3, 19.4], [12.9, 15.8]],
            [[99.3, 79.7], [110.7, 55.9], [103.5, 78.6]],
            3 * [1 / 3],
        ),
    }
    if name not in problems:
        raise InputError(f"There is no problem {name!r}; choose from {', '.join(problems)}.")
    return RecruitmentProblem(name, *(np.array(part, dtype=float) for part in problems[name]))
