"""Plots and self-contained HTML pages, drawn from the JSON that a stage writes."""

from cnntrans_tf.reports.comparison_page import write_comparison_page

__all__ = ["write_comparison_page"]
