"""What a policy may know about a trial in progress."""

import numpy as np

from fusionitr.inputs.arrays import Bools, Floats, Ints
from fusionitr.kernels.compiling import compiled


class TrialState:
    """Running totals of many independent trials; a real trial is the case of one run.

    A cell is one arm in one subpopulation. The totals are read-only.

    Attributes
    ----------
    counts : (runs, subpopulations, arms)
        Patients recruited, those whose outcome is pending included.
    observed, means, squares : (runs, subpopulations, arms)
        The number of known outcomes, their mean (0 if there is none; larger is better) and their
        sum of squared deviations from it.
    open : (runs, subpopulations)
        Whether the subpopulation can give the next patient.
    prevalence : (subpopulations,)
        Shares in the population.
    recruited, budget
        Patients so far in each run, and the final number if it is known.
    """

    def __init__(self, runs: int, arms: int, prevalence: Floats, budget: int | None) -> None:
        shape = (runs, len(prevalence), arms)
        # Runs lie next to each other in memory, so that sums over a few arms vectorise.
        self._totals = [np.zeros(shape, order="F") for _ in range(4)]
        self.counts, self.observed, self.means, self.squares = map(_read_only, self._totals)
        self.open: Bools = np.ones(shape[:2], dtype=bool, order="F")
        self._pool = np.zeros((2, runs))  # the sums over cells of squares and degrees of freedom
        self.prevalence = prevalence
        self.recruited = 0
        self.budget = budget

    @property
    def pooled_variance(self) -> Floats:
        """Each run's variance within cells, (runs,); 1 until two outcomes in a cell differ."""
        squares, freedom = self._pool
        if squares.all():
            return squares / freedom
        return np.where(squares > 0, squares / np.maximum(freedom, 1), 1.0)

    @property
    def variances(self) -> Floats:
        """Sample variances. A cell with fewer than two outcomes borrows the pooled variance."""
        if self.observed.min() > 1:
            return self.squares / (self.observed - 1)
        own = self.squares / np.maximum(self.observed - 1, 1)
        return own + (self.observed < 2) * self.pooled_variance[:, None, None]

    def recruit(self, subpopulation: Ints, arm: Ints) -> None:
        """Count patients: one for each run in turn, and round again if there are more."""
        _count(self._totals[0], subpopulation, arm)
        self.recruited += len(arm) // len(self.counts)

    def observe(self, subpopulation: Ints, arm: Ints, outcome: Floats) -> None:
        """Take in the outcomes of recruited patients, ordered as for :meth:`recruit`."""
        observed, means, squares = self._totals[1:]
        _welford(observed, means, squares, self._pool, subpopulation, arm, outcome)


def _read_only(array: Floats) -> Floats:
    view = array.view()
    view.flags.writeable = False
    return view


@compiled
def _count(counts: Floats, subpopulation: Ints, arm: Ints) -> None:
    for first in range(0, len(arm), len(counts)):
        for run in range(len(counts)):
            counts[run, subpopulation[first + run], arm[first + run]] += 1


@compiled
def _welford(
    observed: Floats,
    means: Floats,
    squares: Floats,
    pool: Floats,
    subpopulation: Ints,
    arm: Ints,
    outcome: Floats,
) -> None:
    """Welford's update, which keeps its accuracy when outcomes lie far from zero."""
    for first in range(0, len(arm), len(means)):
        for run in range(len(means)):
            cell = (run, subpopulation[first + run], arm[first + run])
            surprise = outcome[first + run] - means[cell]
            observed[cell] += 1
            step = surprise / observed[cell]
            means[cell] += step
            squares[cell] += surprise * (surprise - step)
            pool[0, run] += surprise * (surprise - step)
            pool[1, run] += observed[cell] > 1
