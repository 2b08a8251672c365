"""`gdr report`: one page of figures and tables from any set of runs."""

from gdr_rllib.workflows.reporting.page import report

__all__ = ["report"]
