"""Tests and intervals for groups, arms and patients, and the size of the next trial."""

from fusionitr.inference.arms import ArmComparison, compare_arms
from fusionitr.inference.groups import GroupComparison, compare_groups
from fusionitr.inference.patients import PatientEffects, patient_effects
from fusionitr.inference.pilot import PilotWorld, pilot_world
from fusionitr.inference.planning import Plan, plan_trial

__all__ = [
    "ArmComparison",
    "GroupComparison",
    "PatientEffects",
    "PilotWorld",
    "Plan",
    "compare_arms",
    "compare_groups",
    "patient_effects",
    "pilot_world",
    "plan_trial",
]
