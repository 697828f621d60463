"""Run the sampler, and gather what it found."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fusionitr.inputs.arrays import Bools, Floats, Ints
from fusionitr.inputs.table import Table
from fusionitr.kernels.gibbs import Record, run_chain
from fusionitr.kernels.gibbs_model import FLAT, NOISE, Data, Prior, State
from fusionitr.scaf.averaging.rows import Layout

LEAST_SWEEPS, MOST_SWEEPS = 200, 16_000
"""A chain can afford as many sweeps as read ``_READINGS`` numbers in all, within these bounds."""
_READINGS = 3e7
_PARTITION_WORK = 60_000.0  # multiplications that the partition's step may take, a sweep, at least
_DRAWS = 200
_MOST_DRAWN = 4_000_000  # numbers


@dataclass(frozen=True, eq=False)
class Posterior:
    """Means and draws, with the arms in the trial's order.

    Attributes
    ----------
    main, effect : (q,) and (q, M) arrays
    subjects : (n,) array
        The effect of each row's subject.
    modifying : (sweeps, blocks) array
        Whether the arms differed in each block.
    noise : float
    groups : (sweeps, M) array
        The partition of each sweep.
    spreads : (sweeps, 2, 2) array
        The sums of squares over the arms of the deviations, and of the whole effects; each for
        the intercept and for the slopes.
    draws : (draws, q, M) array
        Of the main effect plus each arm's.
    """

    main: Floats
    effect: Floats
    subjects: Floats
    modifying: Bools
    noise: float
    groups: Ints
    spreads: Floats
    draws: Floats

    @property
    def coef(self) -> Floats:
        return self.main[:, None] + self.effect

    def joined(self, later: "Posterior") -> "Posterior":
        """This run and the next, which is as long, as one."""
        return Posterior(
            (self.main + later.main) / 2,
            (self.effect + later.effect) / 2,
            (self.subjects + later.subjects) / 2,
            np.concatenate([self.modifying, later.modifying]),
            (self.noise + later.noise) / 2,
            np.concatenate([self.groups, later.groups]),
            np.concatenate([self.spreads, later.spreads]),
            np.concatenate([self.draws, later.draws])[::2],
        )

    @cached_property
    def modifies(self) -> Floats:
        """The probability that the arms differ in each block."""
        return np.asarray(self.modifying.mean(axis=0))

    @property
    def influence(self) -> Floats:
        """The root mean square of each column's coefficients."""
        return np.sqrt((self.coef**2).mean(axis=1))


@dataclass(eq=False)
class Chain:
    """A chain's state, which carries over when its rows are reweighted or gain columns."""

    layout: Layout
    state: State

    @classmethod
    def start(cls, layout: Layout, unit: float) -> "Chain":
        """Every arm in a group of its own, and no effects."""
        table = layout.table
        arms, q, blocks = table.trial.n_arms, len(table.block), len(table.covariates) + 1
        main_variance = np.append(FLAT * unit, np.full(blocks - 1, unit / max(blocks / 10, 1)))
        main_variance[-1] = unit
        scalars = unit * np.array([1.0, 0.0, 0.0, 0.04, 1 / blocks, 0.0])
        effects = np.zeros((q, arms)), np.zeros((q, arms)), np.zeros((q, arms), bool)
        parts = (np.zeros(layout.width), *effects, np.zeros(blocks), main_variance, scalars)
        return cls(layout, State(np.arange(arms), *parts, np.zeros(0)))

    def widened(self, table: Table) -> "Chain":
        """The chain on a table with more terms. The arms part again, since groups may change."""
        state, q = self.state, len(self.layout.table.block)
        layout = Layout(table, self.layout.subject)
        new = np.full(layout.width - self.layout.width, q)
        last = np.full(len(new), len(state.variance) - 1)
        return Chain(
            layout,
            state._replace(
                group=np.arange(len(state.group)),
                main=np.insert(state.main, new, 0.0),
                effect=np.insert(state.effect, new, 0.0, axis=0),
                centre=np.insert(state.centre, new, 0.0, axis=0),
                stray=np.insert(state.stray, new, False, axis=0),
                variance=np.insert(state.variance, last, 0.0),
                main_variance=np.insert(state.main_variance, last, state.scalars[NOISE]),
            ),
        )

    @property
    def affordable(self) -> int:
        return int(np.clip(_READINGS / min(self.layout.entries), LEAST_SWEEPS, MOST_SWEEPS))

    def run(
        self, data: Data, prior: Prior, sweeps: int, rng: np.random.Generator, regroup: bool = True
    ) -> Posterior:
        """Continue for some sweeps. Without ``regroup`` the partition is held as it is."""
        table, state = self.layout.table, self.state._replace(residual=np.empty(len(data.y)))
        (q, arms), self.state = state.effect.shape, state
        draws = min(sweeps, int(np.clip(_MOST_DRAWN / (q * arms), 20, _DRAWS)))
        record = Record(
            np.zeros(state.main.shape),
            np.zeros(state.effect.shape),
            np.zeros((sweeps, len(table.covariates)), bool),
            np.zeros(len(state.scalars)),
            np.empty((sweeps, arms), np.intp),
            np.zeros((sweeps, 2, 2)),
            np.empty((draws, q, arms)),
        )
        work = max(_PARTITION_WORK, 30 * min(self.layout.entries))
        most_columns = (6 * work / arms / (len(np.unique(state.group)) + 8)) ** (1 / 3)
        run_chain(data, prior, state, record, most_columns * regroup, rng)
        place = np.argsort(table.arms)
        return Posterior(
            record.main[:q] / sweeps,
            record.effect[:, place] / sweeps,
            self.layout.subjects @ record.main[q:] / sweeps,
            record.modifying,
            float(record.scalars[NOISE] / sweeps),
            record.groups[:, place],
            record.spreads,
            record.draws[:, :, place],
        )
