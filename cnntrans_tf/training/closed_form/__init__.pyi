from .centres import find_centres as find_centres
from .centroid_trainer import centroid_head as centroid_head
from .hints import (
    Hints as Hints,
    name_vectors as name_vectors,
    sentence_vectors as sentence_vectors,
)
