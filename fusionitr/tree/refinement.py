"""Add lambdas to a path until its tree is resolved."""

import numpy as np

from fusionitr.errors import InputError
from fusionitr.solvers.dispatch import Path, warn_unconverged
from fusionitr.solvers.solution import Solution
from fusionitr.tree.hierarchy import lasting_groups


def refine_path(path: Path, resolution: float = 0.02) -> Path:
    """A path, by falling lambda, that runs from singletons to full fusion one merge at a time.

    Intervals that hold several merges are halved until their ends are within the share
    ``resolution`` of each other; merges closer than that count as simultaneous. The path is
    extended down by at most a factor of 1,000, since some arms are fused at every lambda.
    """
    if not resolution > 0:
        raise InputError(f"resolution must be above 0, not {resolution!r}.")

    def solve(lam: float, near: Solution) -> Solution:
        return warn_unconverged(path.task(np.array([lam]), near.coef))[0]

    solutions = sorted(path, key=lambda solution: solution.lam)
    if solutions[-1].labels.any() and path.task.lambda_max > solutions[-1].lam:
        solutions.append(solve(path.task.lambda_max, solutions[-1]))
    floor = 1e-3 * min((solution.lam for solution in solutions if solution.lam > 0), default=0)

    while True:
        counts = [labels.max() + 1 for labels in lasting_groups(solutions)]
        added = []
        for i, solution in enumerate(solutions):
            low = solutions[i - 1].lam if i else 0.0
            merges = (counts[i - 1] if i else len(solution.coef)) - counts[i]
            if low == 0 and merges > 0 and solution.lam / 4 > floor:
                added.append(solve(solution.lam / 4, solution))
            elif low > 0 and merges > 1 and solution.lam > low * (1 + resolution):
                added.append(solve(np.sqrt(low * solution.lam), solution))
        if not added:
            return Path(tuple(solutions[::-1]), path.task)
        solutions = sorted([*solutions, *added], key=lambda solution: solution.lam)
