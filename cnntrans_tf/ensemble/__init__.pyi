from . import auto as auto
from .backbone_choice import choose_backbone as choose_backbone
from .depth_choice import choose_depth as choose_depth
from .entailment import guess_labels as guess_labels, open_judge as open_judge
from .short_list import open_candidates as open_candidates
