"""The sampler's step for one block of columns, given the partition and all other blocks.

Given the rest, a column's coefficients have independent likelihoods, ``exp(s b - p b**2 / 2)`` for
an arm with score ``s`` and precision ``p``. Integrating out a normal term of variance ``v`` leaves
the same form, with ``p`` and ``s`` divided by ``1 + p v``. Doing so for the deviations, the centres
and the main effect in turn gives the marginal likelihood, and going back down gives a draw.
"""

import numpy as np

from fusionitr.inputs.arrays import Floats
from fusionitr.kernels.compiling import compiled, inlined
from fusionitr.kernels.gibbs_model import (
    FRACTION,
    LEVELS,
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
    draw_variance,
    log_density,
)

Variances = tuple[float, float, float]
"""Of a block's deviations, centres and main effect."""


@compiled
def update_blocks(
    data: Data, prior: Prior, state: State, rng: Random, effect_sum: Floats, main_sum: Floats
) -> None:
    """Update each block's variances and coefficients, and add their means to the two sums."""
    arms, blocks = len(state.group), len(state.variance)
    score, work = np.empty(len(data.run_arm)), np.empty((6, arms))
    included = 0
    for b in range(1, prior.covariates + 1):
        included += state.variance[b] > 0

    for b in range(blocks):
        first, last = data.block_columns[b], data.block_columns[b + 1]
        _score(data, state, first, last, score)
        if state.variance[b] == 0:  # they have no bearing on the data
            for i in range(first * arms, min(last * arms, state.stray.size)):
                state.stray.flat[i] = rng.random() < state.scalars[STRAYS]
        log_odds = prior.log_odds[b] if b < len(prior.log_odds) else -np.inf
        if shared := 0 < b <= prior.covariates:
            included -= state.variance[b] > 0
            excluded = prior.covariates - 1 - included
            log_odds += np.log((prior.share[0] + included) / (prior.share[1] + excluded))

        held = (state.scalars[LEVELS] * (b == 0), state.variance[b], state.main_variance[b])
        evidence = 0.0
        for move in range(3):  # the first only measures where the chain is
            new, log_ratio = _propose(prior, state, b, move, held, log_odds, rng)
            if move == 0 or new != held:
                variances = (new[0] + state.scalars[FRACTION] * new[1], new[1], new[2])
                found = _integrate(data, state, first, last, score, variances, work)
                if move == 0 or accepts(found - evidence + log_ratio, rng):
                    held, evidence = new, found
        state.variance[b], state.main_variance[b] = held[1], held[2]
        included += shared and held[1] > 0
        if b == 0:
            state.scalars[LEVELS] = held[0]

        variances = (held[0] + state.scalars[FRACTION] * held[1], held[1], held[2])
        for j in range(first, last):
            _integrate(data, state, j, j + 1, score, variances, work)
            _draw(data, state, j, variances, work, rng, effect_sum, main_sum)


@inlined
def _propose(
    prior: Prior, state: State, b: int, move: int, held: Variances, log_odds: float, rng: Random
) -> tuple[Variances, float]:
    """New variances, and the log of their prior ratio over their proposal ratio.

    Move 1 makes the block a modifier, or not one, or rescales it. Move 2 rescales its main effect.
    The intercept's two variances are proposed from their priors, together or apart.
    """
    levels, centre, main = held
    if move == 0:
        return held, 0.0
    if b == 0:
        if move == 1 or rng.random() < 0.5:
            centre = draw_variance(prior.intercept, rng) * state.scalars[MODIFIER_LEVEL]
        return (draw_variance(prior.levels, rng) if move == 2 else levels, centre, main), 0.0
    step = np.exp(1.5 * rng.standard_normal())
    if move == 2:
        mean, sd = np.log(state.scalars[MAIN_LEVEL]), prior.main_sd
        ratio = log_density(main * step, mean, sd) - log_density(main, mean, sd)
        return (levels, centre, main * step), ratio
    mean, sd = np.log(state.scalars[MODIFIER_LEVEL]), prior.modifier_sd
    if centre == 0:
        born = draw_variance(LogNormal(1.0 * (log_odds > -np.inf), mean, sd), rng)
        return (levels, born, main), log_odds - np.log(2)
    if rng.random() < 0.5:
        return (levels, 0.0, main), np.log(2) - log_odds
    ratio = log_density(centre * step, mean, sd) - log_density(centre, mean, sd)
    return (levels, centre * step, main), ratio


@inlined
def _score(data: Data, state: State, first: int, last: int, score: Floats) -> None:
    """Each run's product with the residual that is left without its column."""
    row, value, residual = data.row, data.value, state.residual
    for j in range(first, last):
        for run in range(data.column_runs[j], data.column_runs[j + 1]):
            own = state.effect[j, data.run_arm[run]] if j < len(state.effect) else 0.0
            total = data.run_squares[run] * (state.main[j] + own)
            for entry in range(data.run_entries[run], data.run_entries[run + 1]):
                total += value[np.uintp(entry)] * residual[np.uintp(row[np.uintp(entry)])]
            score[run] = total


@inlined
def _integrate(
    data: Data,
    state: State,
    first: int,
    last: int,
    score: Floats,
    variances: Variances,
    work: Floats,
) -> float:
    """The log marginal likelihood of these columns, over that with their coefficients at 0.

    Rows of ``work`` are left with the last column's precisions and scores: by arm, by group, and
    in all.
    """
    deviation, centre, main = variances
    arms, scale = len(state.group), 1 / state.scalars[NOISE]
    squares, determinant, log_determinant = 0.0, 1.0, 0.0
    for j in range(first, last):
        p_all = s_all = 0.0
        if deviation == 0 and centre == 0:
            for run in range(data.column_runs[j], data.column_runs[j + 1]):
                p_all += data.run_squares[run] * scale
                s_all += score[run] * scale
        else:
            for a in range(arms):
                work[0, a] = work[1, a] = work[2, a] = work[3, a] = 0.0
            for run in range(data.column_runs[j], data.column_runs[j + 1]):
                a, p, s = data.run_arm[run], data.run_squares[run] * scale, score[run] * scale
                own = deviation + centre * state.stray[j, a]
                kept = 1 / (1 + p * own)
                work[0, a], work[1, a] = p, s
                work[2, state.group[a]] += p * kept
                work[3, state.group[a]] += s * kept
                squares, determinant = squares + s * s * own * kept, determinant * kept
                if determinant < 1e-150:
                    determinant, log_determinant = 1.0, log_determinant + np.log(determinant)
            for g in range(arms):
                if work[2, g] > 0:
                    p, s = work[2, g], work[3, g]
                    kept = 1 / (1 + p * centre)
                    p_all, s_all = p_all + p * kept, s_all + s * kept
                    squares, determinant = squares + s * s * centre * kept, determinant * kept
                    if determinant < 1e-150:
                        determinant, log_determinant = 1.0, log_determinant + np.log(determinant)
        work[4, 0], work[5, 0] = p_all, s_all
        squares += s_all * s_all * main / (1 + p_all * main)
        log_determinant, determinant = log_determinant + np.log(determinant / (1 + p_all * main)), 1
    return (squares + log_determinant) / 2


@inlined
def _strays(p: float, s: float, deviation: float, centre: float, share: float, rng: Random) -> bool:
    """Draw whether an arm strays from its centre, given its deviation's precision and score."""
    narrow, wide = 1 + p * deviation, 1 + p * (deviation + centre)
    against = np.exp(-s * s * centre / (2 * narrow * wide)) * np.sqrt(wide / narrow)
    return bool(rng.random() * (share + (1 - share) * against) < share)


@inlined
def _draw(
    data: Data,
    state: State,
    j: int,
    variances: Variances,
    work: Floats,
    rng: Random,
    effect_sum: Floats,
    main_sum: Floats,
) -> None:
    """Draw column ``j`` from what :func:`_integrate` left, and bring the residual up to date."""
    deviation, centre, main = variances
    arms, has_effect = len(state.group), j < len(state.effect)
    spread = main / (1 + work[4, 0] * main)
    main_mean = spread * work[5, 0]
    drawn = main_mean + np.sqrt(spread) * rng.standard_normal()
    main_sum[j] += main_mean
    if deviation > 0 or centre > 0:
        for a in range(arms):
            work[4, a] = np.nan  # each group's centre, once it is drawn
        for a in range(arms):
            g = state.group[a]
            spread = centre / (1 + work[2, g] * centre)
            if np.isnan(work[4, g]):
                work[4, g] = spread * (work[3, g] - work[2, g] * drawn)
                work[4, g] += np.sqrt(spread) * rng.standard_normal()
            mean = spread * (work[3, g] - work[2, g] * main_mean)
            p, s, own = work[0, a], work[1, a], deviation + centre * state.stray[j, a]
            effect_sum[j, a] += mean + own / (1 + p * own) * (s - p * (main_mean + mean))
            s -= p * (drawn + work[4, g])
            if centre > 0:
                state.stray[j, a] = _strays(p, s, deviation, centre, state.scalars[STRAYS], rng)
            own = deviation + centre * state.stray[j, a]
            if own > 0:
                spread = own / (1 + p * own)
                own = spread * s + np.sqrt(spread) * rng.standard_normal()
            work[5, a], state.centre[j, a] = work[4, g] + own, work[4, g]
    else:
        for a in range(arms * has_effect):
            work[5, a] = state.centre[j, a] = 0.0

    row, value, residual = data.row, data.value, state.residual
    for run in range(data.column_runs[j], data.column_runs[j + 1]):
        a = data.run_arm[run]
        change = drawn - state.main[j] + (work[5, a] - state.effect[j, a] if has_effect else 0.0)
        for entry in range(data.run_entries[run], data.run_entries[run + 1]):
            residual[np.uintp(row[np.uintp(entry)])] -= change * value[np.uintp(entry)]
    state.main[j] = drawn
    for a in range(arms * has_effect):
        state.effect[j, a] = work[5, a]
