"""The Gibbs sampler of the averaging model: its sweep, and the steps for the common variances."""

from typing import NamedTuple

import numpy as np

from fusionitr.inputs.arrays import Bools, Floats, Ints
from fusionitr.kernels.compiling import compiled, inlined
from fusionitr.kernels.gibbs_blocks import update_blocks
from fusionitr.kernels.gibbs_model import (
    MAIN_LEVEL,
    MODIFIER_LEVEL,
    NOISE,
    STRAYS,
    Data,
    LogNormal,
    Prior,
    Random,
    State,
    accepts,
    log_density,
)
from fusionitr.kernels.gibbs_partition import add_effects, modifiers, update_partition
from fusionitr.kernels.interrupts import allow_interrupt
from fusionitr.kernels.vectors import add_multiple, assign, dot


class Record(NamedTuple):
    """What the chain leaves: sums over its sweeps, each sweep's partition, and some draws."""

    main: Floats
    effect: Floats
    modifying: Bools  # (sweeps, blocks) whether the arms differed in each block
    scalars: Floats
    groups: Ints  # (sweeps, M)
    spreads: Floats  # (sweeps, 2, 2) of the deviations and of the effects; intercept, then slopes
    draws: Floats  # (draws, columns, M) of main + effect, evenly spaced


@compiled
def run_chain(
    data: Data, prior: Prior, state: State, record: Record, most_columns: float, rng: Random
) -> None:
    """Make as many sweeps as ``record`` has room for.

    With ``d`` modifiers the partition's step costs ``d**3``. It is taken in a share
    ``(most_columns / d)**3`` of the sweeps, which keeps the posterior since it does not change
    ``d``. With ``most_columns`` 0 the partition stays as it is.
    """
    sweeps = len(record.groups)
    assign(state.residual, data.y)
    _subtract_main(data, state)
    add_effects(data, state, np.arange(len(state.effect)), -1.0, state.residual)
    for sweep in range(sweeps):
        allow_interrupt()
        update_blocks(data, prior, state, rng, record.effect, record.main)
        columns = modifiers(data, state)[0]
        if rng.random() * len(columns) ** 3 < most_columns**3:
            update_partition(data, prior, state, rng)
        _rescale_slopes(data, prior, state, columns[int(state.variance[0] > 0) :], rng)
        _trade_with_subjects(data, state, rng)
        scalars, (count, guess) = state.scalars, prior.noise
        level_prior = _given_intercepts(prior, state)
        scalars[MODIFIER_LEVEL] = _level(state.variance, level_prior, prior.modifier_sd, rng)
        scalars[MAIN_LEVEL] = _level(state.main_variance, prior.main_level, prior.main_sd, rng)
        scalars[STRAYS] = _share_of_strays(state, columns, prior.strays, rng)
        squares = dot(state.residual, state.residual) + count * guess
        scalars[NOISE] = squares / 2 / rng.standard_gamma((data.n + count) / 2)
        _note(data, state, record, sweep)


@compiled
def _subtract_main(data: Data, state: State) -> None:
    for j in range(len(state.main)):
        first, last = data.column_runs[j], data.column_runs[j + 1]
        for entry in range(data.run_entries[first], data.run_entries[last]):
            state.residual[data.row[entry]] -= state.main[j] * data.value[entry]


@inlined
def _given_intercepts(prior: Prior, state: State) -> LogNormal:
    """The prior of the modifiers' level, given the variance of the groups' intercepts."""
    if state.variance[0] == 0:
        return prior.modifier_level
    _, mean, sd = prior.modifier_level
    trust = sd**2 / (sd**2 + prior.intercept.sd**2)
    seen = np.log(state.variance[0]) - prior.intercept.mean
    return LogNormal(1.0, mean + trust * (seen - mean), sd * np.sqrt(1 - trust))


@inlined
def _level(variances: Floats, prior: LogNormal, sd: float, rng: Random) -> float:
    """Draw the level around which the logs of the variances lie. The intercept's is apart."""
    precision, total = prior.sd**-2, prior.mean * prior.sd**-2
    for variance in variances[1:]:
        if variance > 0:
            precision, total = precision + sd**-2, total + np.log(variance) * sd**-2
    return float(np.exp(total / precision + rng.standard_normal() / np.sqrt(precision)))


@inlined
def _share_of_strays(state: State, columns: Ints, prior: tuple[float, float], rng: Random) -> float:
    strays, others = prior
    for j in columns:
        for stray in state.stray[j]:
            strays, others = strays + stray, others + 1 - stray
    first = rng.standard_gamma(strays)
    return float(first / (first + rng.standard_gamma(others)))


@compiled
def _rescale_slopes(data: Data, prior: Prior, state: State, columns: Ints, rng: Random) -> None:
    """Multiply all slopes by one factor, and their variances and level by its square.

    Where each of many effects is weak, their level would otherwise move only by tiny steps.
    """
    fitted = np.zeros(len(data.y))
    add_effects(data, state, columns, 1.0, fitted)
    p, s = dot(fitted, fitted), dot(fitted, state.residual)
    noise, level = state.scalars[NOISE], state.scalars[MODIFIER_LEVEL]
    _, mean, sd = _given_intercepts(prior, state)
    factor = np.exp(rng.standard_normal() * 10 ** (-1.5 * rng.random()))
    log_ratio = ((factor - 1) * s - (factor - 1) ** 2 * p / 2) / noise
    log_ratio += log_density(level * factor**2, mean, sd) - log_density(level, mean, sd)
    if accepts(log_ratio, rng):
        add_multiple(state.residual, 1 - factor, fitted)
        state.scalars[MODIFIER_LEVEL] *= factor**2
        for b in range(1, len(state.variance)):
            state.variance[b] *= factor**2
        for j in columns:
            for a in range(len(state.group)):
                state.effect[j, a] *= factor
                state.centre[j, a] *= factor


@inlined
def _trade_with_subjects(data: Data, state: State, rng: Random) -> None:
    """Move effect between the subjects and each column that is constant within them.

    No fitted value changes, so only the priors decide how much.
    """
    subjects = state.main_variance[-1]
    for b in range(len(state.variance) - 1):
        for j in range(data.block_columns[b], data.block_columns[b + 1]):
            entries = range(data.nested_entries[j], data.nested_entries[j + 1])
            if len(entries):
                p, s = 1 / state.main_variance[b], -state.main[j] / state.main_variance[b]
                for entry in entries:
                    x = data.nested_value[entry]
                    p += x * x / subjects
                    s += x * state.main[data.nested_subject[entry]] / subjects
                shift = s / p + rng.standard_normal() / np.sqrt(p)
                state.main[j] += shift
                for entry in entries:
                    state.main[data.nested_subject[entry]] -= shift * data.nested_value[entry]


@inlined
def _note(data: Data, state: State, record: Record, sweep: int) -> None:
    arms = len(state.group)
    add_multiple(record.scalars, 1.0, state.scalars)
    for a in range(arms):
        record.groups[sweep, a] = state.group[a]
    for b in range(record.modifying.shape[1]):
        for j in range(data.block_columns[b], data.block_columns[b + 1]):
            if b == 0 or state.variance[b] > 0:
                squares = within = total = between = 0.0
                for run in range(data.column_runs[j], data.column_runs[j + 1]):
                    squares += data.run_squares[run]
                for a in range(arms):
                    within += (state.effect[j, a] - state.centre[j, a]) ** 2
                    total += state.effect[j, a] - state.effect[j, 0]
                    between += (state.effect[j, a] - state.effect[j, 0]) ** 2
                record.spreads[sweep, 0, min(b, 1)] += squares * within
                record.spreads[sweep, 1, min(b, 1)] += squares * (between - total**2 / arms)
                record.modifying[sweep, b] |= between > 0
    draws, sweeps = len(record.draws), len(record.groups)
    if (sweep + 1) * draws // sweeps > sweep * draws // sweeps:
        for j in range(len(state.effect)):
            for a in range(arms):
                record.draws[sweep * draws // sweeps, j, a] = state.main[j] + state.effect[j, a]
