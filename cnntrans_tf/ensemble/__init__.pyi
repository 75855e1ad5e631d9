from .backbone_choice import choose_backbone as choose_backbone
from .depth_choice import choose_depth as choose_depth
from .short_list import open_candidates as open_candidates
