"""The fits among which the estimator chooses, all made from one set of training rows."""

from dataclasses import dataclass, replace

import numpy as np

from fusionitr.errors import InputError
from fusionitr.scaf.fusion import Fusion
from fusionitr.scaf.grouping import best_groups, one_group, without_modifiers
from fusionitr.scaf.pilot import Pilot
from fusionitr.scaf.ridge import Fit, Prior, least_squares
from fusionitr.scaf.settings import Settings
from fusionitr.scaf.shrinkage import Shrunken, loosen

PENALISED = "penalised"
REFIT = "refit"
ONE_GROUP = "one group"
NO_MODIFIERS = "groups without modifiers"
GROUPS_REFIT = "groups, refit"
GROUPS = "groups, shrunken"
LOOSE = "arms, shrunken to groups"
ARMS = "arms, shrunken"


@dataclass(frozen=True, eq=False)
class Candidate:
    """A fit: from the path, with its ``lam``, or from the evidence, with its ``prior``."""

    kind: str
    fit: Fit
    lam: float = np.nan
    prior: Prior | None = None
    evidence: float = np.nan

    @classmethod
    def shrunken(cls, kind: str, found: Shrunken) -> "Candidate":
        return cls(kind, found.posterior.fit, prior=found.posterior.prior, evidence=found.evidence)

    def refit(self, kind: str, pilot: Pilot) -> "Candidate":
        """Least squares on the same groups and modifiers."""
        fit = least_squares(pilot.moments, self.fit.labels, self.fit.x)
        return replace(self, kind=kind, fit=fit)


def propose(fusion: Fusion, settings: Settings) -> list[Candidate]:
    """The candidates. Their kinds and order depend only on the settings and the lambdas."""
    pilot = fusion.pilot
    found = [Candidate(PENALISED, fusion.fit_of(s), s.lam) for s in fusion.grid]
    if settings.refit and settings.criterion != "auto":
        found += [candidate.refit(REFIT, pilot) for candidate in found]
    if not (settings.refit or settings.shrink):
        return found
    partitions = [s.labels for s in fusion.grid] if settings.searches else fusion.partitions()
    grouped = best_groups(pilot, partitions, settings)
    if settings.refit:
        found.append(Candidate.shrunken(GROUPS, grouped).refit(GROUPS_REFIT, pilot))
    if settings.shrink and settings.criterion != "bic":
        found.append(Candidate.shrunken(GROUPS, grouped))
        if settings.searches:
            found.append(Candidate.shrunken(ONE_GROUP, one_group(pilot)))
            if settings.screening:
                found.append(Candidate.shrunken(NO_MODIFIERS, without_modifiers(pilot)))
            found.append(Candidate.shrunken(LOOSE, loosen(pilot.moments, grouped)))
            found.append(Candidate.shrunken(ARMS, pilot.unfused))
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
    grouped = Candidate.shrunken(GROUPS, best_groups(pilot, partitions, settings))
    if count is None:
        grouped = replace(grouped, lam=solution.lam)
    if settings.shrink or settings.refit:
        return grouped if settings.shrink else grouped.refit(GROUPS_REFIT, pilot)
    if count is not None:
        solution = fusion.solution_with(grouped.fit.labels)
    fit = replace(fusion.fit_of(solution), labels=grouped.fit.labels)
    return replace(grouped, kind=PENALISED, fit=fit)
