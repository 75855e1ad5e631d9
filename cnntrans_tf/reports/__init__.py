"""Plots and self-contained HTML pages, drawn from the JSON that a stage writes."""

from cnntrans_tf.reports.pages import write_comparison_page, write_search_page

__all__ = ["write_comparison_page", "write_search_page"]
