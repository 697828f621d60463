"""A whole analysis in one object: as text, as JSON, and as a page to send to a colleague."""

from fusionitr.report.analysis import FILES, Report, make_report

__all__ = ["FILES", "Report", "make_report"]
