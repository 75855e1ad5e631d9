"""The choices that `auto` makes: of heads to blend, of a backbone and of its depth."""

from cnntrans_tf.training.auto.backbone_choice import choose_backbone as choose_backbone
from cnntrans_tf.training.auto.depth_choice import choose_depth as choose_depth
from cnntrans_tf.training.auto.short_list import open_candidates as open_candidates
