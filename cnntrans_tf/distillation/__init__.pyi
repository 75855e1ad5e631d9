from .distilling import distill as distill, side_by_side as side_by_side
