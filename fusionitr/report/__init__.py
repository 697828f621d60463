"""A whole analysis in one object: as text, as JSON, and as a page to send to a colleague."""

from fusionitr.report.analysis import make_report
from fusionitr.report.outputs import FILES, Report

__all__ = ["FILES", "Report", "make_report"]
