"""Plots and self-contained HTML pages, drawn from the JSON that a stage writes."""

from cnntrans_tf.reports.pages import write_comparison_page, write_search_page
from cnntrans_tf.reports.targets import check_report_target

__all__ = ["check_report_target", "write_comparison_page", "write_search_page"]
