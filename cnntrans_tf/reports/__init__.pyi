from . import binary_tables as binary_tables, model_report as model_report, plots as plots
from .pages import (
    page_file as page_file,
    report_files as report_files,
    write_comparison_page as write_comparison_page,
    write_explanations_page as write_explanations_page,
    write_search_page as write_search_page,
)
