"""The best assignment of patients to arms when places or money are limited."""

from fusionitr.capacity.assignment import Assignment, assign

__all__ = ["Assignment", "assign"]
