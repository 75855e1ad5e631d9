from .centroid_trainer import zero_shot_head as zero_shot_head
