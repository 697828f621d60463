"""The partition, and the modifiers with it, that the evidence favours."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from fusionitr.inputs.arrays import Ints
from fusionitr.scaf.pilot import Pilot
from fusionitr.scaf.ridge import Fit, Prior, in_order, posterior
from fusionitr.scaf.search import Search, log_prior
from fusionitr.scaf.settings import Settings
from fusionitr.scaf.shrinkage import Shrunken, shrink

_ROUNDS = 4
_CONTROL_SIZE = 2.0  # an arm with this many times the rows of any other is probably a control
_CONTROL_ALONE = 0.25  # the prior probability that it differs from the rest, and they are alike


def best_groups(pilot: Pilot, partitions: Iterable[Ints], settings: Settings) -> Shrunken:
    """The best of these partitions, improved by a search if the settings allow one.

    The search starts from that partition and from single arms. Pooled arms reveal modifiers that
    single arms hide, so modifiers and partition are then revised in turn. The evidence includes
    the partition's prior probability.
    """
    moments, given = pilot.moments, pilot.unfused.posterior
    distinct = {labels.tobytes(): labels for labels in map(in_order, partitions)}
    search = Search(moments, given, settings.n_groups)
    labels = max(distinct.values(), key=search.score)
    keep = 0.5 if settings.screening and settings.shrink and settings.searches else None
    prior = given.prior
    if settings.searches:
        starts = (labels, np.arange(moments.n_arms))
        labels = max(map(search.improve, starts), key=search.score)
    if keep is None:
        prior = Prior(pilot.x, prior.centre[np.isin(prior.x, pilot.x)], prior.main)
    for _ in range(_ROUNDS):
        grouped = shrink(moments, labels, prior, keep=keep, learn_main=False)
        if not settings.searches:
            break
        prior = grouped.posterior.prior
        better = Search(moments, grouped.posterior, settings.n_groups).improve(labels)
        if np.array_equal(better, labels):
            break
        labels = better
    return _with_prior(grouped)


def over_partitions(pilot: Pilot, grouped: Shrunken) -> tuple[Fit, Prior]:
    """The posterior mean over partitions, on the modifiers of the grouped and the unfused fit."""
    labels, variances = grouped.posterior.fit.labels, np.zeros(pilot.moments.width)
    for prior in (grouped.posterior.prior, pilot.unfused.posterior.prior):
        variances[prior.x] = np.maximum(variances[prior.x], prior.centre)
    prior = Prior(np.flatnonzero(variances), variances[variances > 0], prior.main)
    given = posterior(pilot.moments, labels, prior)
    coef = Search(pilot.moments, given).average(labels)
    return Fit(np.arange(len(labels)), prior.x, coef, given.fit.main), prior


def without_modifiers(pilot: Pilot) -> tuple[Shrunken, Shrunken]:
    """The arms' means alone, under which everyone gets the same arm: unfused, and grouped.

    The search pays for having tried many partitions. A control against the rest need not, since
    the design suggests it before any outcome is seen.
    """
    moments, given = pilot.moments, pilot.unfused.posterior.prior
    prior = Prior(given.x[:1], given.centre[:1], given.main)
    arms = np.arange(moments.n_arms)
    unfused = shrink(moments, arms, prior, keep=None, learn_main=False)
    labels, prior = Search(moments, unfused.posterior).improve(arms), unfused.posterior.prior
    grouped = _with_prior(shrink(moments, labels, prior, keep=None, learn_main=False))
    sizes = moments.sums[:, 0, 0]
    control = sizes * _CONTROL_SIZE > sizes.max()
    if control.sum() > 1 or len(arms) < 3:
        return unfused, grouped
    apart = shrink(moments, in_order(control.astype(np.intp)), prior, keep=None, learn_main=False)
    apart = replace(apart, evidence=apart.evidence + np.log(_CONTROL_ALONE))
    return unfused, max(grouped, apart, key=lambda found: found.evidence)


def one_group(pilot: Pilot) -> Shrunken:
    """The fit in which the treatment has no effect."""
    labels = np.zeros(pilot.moments.n_arms, dtype=np.intp)
    prior = Prior(labels[:1], np.full(1, 1e-9), pilot.unfused.posterior.prior.main)
    fitted = posterior(pilot.moments, labels, prior)
    return Shrunken(fitted, fitted.evidence, prior.x)


def _with_prior(grouped: Shrunken) -> Shrunken:
    return replace(grouped, evidence=grouped.evidence + log_prior(grouped.posterior.fit.labels))
