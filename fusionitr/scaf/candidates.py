"""The fits among which the estimator chooses, all made from one set of training rows."""

from dataclasses import dataclass, replace
from enum import StrEnum

import numpy as np

from fusionitr.errors import InputError
from fusionitr.scaf.fusion import Fusion
from fusionitr.scaf.grouping import best_groups, one_group, over_partitions, without_modifiers
from fusionitr.scaf.pilot import Pilot
from fusionitr.scaf.ridge import Fit, Prior, least_squares
from fusionitr.scaf.settings import Settings
from fusionitr.scaf.shrinkage import Shrunken, loosen


class Kind(StrEnum):
    """How a candidate was fitted. Those that begin with "arms" give each arm its own row."""

    PENALISED = "penalised"
    REFIT = "refit"
    GROUPS_REFIT = "groups, refit"
    GROUPS = "groups, shrunken"
    NO_MODIFIERS = "groups without modifiers"
    ONE_GROUP = "one group"
    AVERAGED = "arms, averaged over groupings"
    LOOSE = "arms, shrunken to groups"
    ARMS = "arms, shrunken"
    MEANS = "arms without modifiers"


@dataclass(frozen=True, eq=False)
class Candidate:
    """A fit: from the path, with its ``lam``, or from the evidence, with its ``prior``."""

    kind: Kind
    fit: Fit
    prior: Prior | None = None
    lam: float = np.nan
    evidence: float = np.nan

    @classmethod
    def shrunken(cls, kind: Kind, found: Shrunken) -> "Candidate":
        return cls(kind, found.posterior.fit, found.posterior.prior, evidence=found.evidence)

    def refit(self, kind: Kind, pilot: Pilot) -> "Candidate":
        """Least squares on the same groups and modifiers."""
        fit = least_squares(pilot.moments, self.fit.labels, self.fit.x)
        return replace(self, kind=kind, fit=fit)


def propose(fusion: Fusion, settings: Settings) -> list[Candidate]:
    """The candidates. Their kinds and order depend only on the settings and the lambdas."""
    pilot = fusion.pilot
    found = [Candidate(Kind.PENALISED, fusion.fit_of(s), lam=s.lam) for s in fusion.grid]
    if settings.refit and settings.criterion != "auto":
        found += [candidate.refit(Kind.REFIT, pilot) for candidate in found]
    if not (settings.refit or settings.shrink):
        return found
    partitions = [s.labels for s in fusion.grid] if settings.searches else fusion.partitions()
    grouped = best_groups(pilot, partitions, settings)
    groups = Candidate.shrunken(Kind.GROUPS, grouped)
    if settings.refit:
        found.append(groups.refit(Kind.GROUPS_REFIT, pilot))
    if not settings.shrink or settings.criterion == "bic":
        return found
    found.append(groups)
    if settings.searches:
        found += [
            Candidate.shrunken(Kind.ONE_GROUP, one_group(pilot)),
            Candidate.shrunken(Kind.LOOSE, loosen(pilot.moments, grouped)),
            Candidate.shrunken(Kind.ARMS, pilot.unfused),
            Candidate(Kind.AVERAGED, *over_partitions(pilot, grouped)),
        ]
    if settings.searches and settings.screening:
        found += map(Candidate.shrunken, (Kind.MEANS, Kind.NO_MODIFIERS), without_modifiers(pilot))
    return found


def fixed_cut(fusion: Fusion, settings: Settings) -> Candidate:
    """The one candidate when the user has given ``lam`` or ``n_groups``."""
    pilot, count = fusion.pilot, settings.n_groups
    if count is None:
        solution = next(s for s in fusion.grid if s.lam == settings.lam)
        partitions = [fusion.cut_at(solution.lam)]
    else:
        cuts = {int(labels.max()) + 1: labels for labels in fusion.partitions()}
        if count not in cuts and not (settings.searches and count < max(cuts)):
            raise InputError(f"No cut of the tree has {count} groups; they have {sorted(cuts)}.")
        partitions = [cuts[min(size for size in cuts if size >= count)]]
    grouped = Candidate.shrunken(Kind.GROUPS, best_groups(pilot, partitions, settings))
    if count is None:
        grouped = replace(grouped, lam=solution.lam)
    if settings.shrink or settings.refit:
        return grouped if settings.shrink else grouped.refit(Kind.GROUPS_REFIT, pilot)
    if count is not None:
        solution = fusion.solution_with(grouped.fit.labels)
    fit = replace(fusion.fit_of(solution), labels=grouped.fit.labels)
    return replace(grouped, kind=Kind.PENALISED, fit=fit)
