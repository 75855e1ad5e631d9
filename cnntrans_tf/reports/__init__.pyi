from . import model_report as model_report
from .pages import (
    write_comparison_page as write_comparison_page,
    write_explanations_page as write_explanations_page,
    write_search_page as write_search_page,
)
from .targets import check_report_target as check_report_target
