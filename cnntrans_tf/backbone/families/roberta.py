"""RoBERTa: BERT with byte-level BPE, one segment, and positions that count from 2."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import safetensors

from cnntrans_tf.backbone.families.bert import Bert
from cnntrans_tf.backbone.tokenizers.vocabulary import Vocabulary, read_byte_pairs

if TYPE_CHECKING:
    from keras_hub.models import Backbone


class Roberta(Bert):
    keras_class = "RobertaBackbone"
    first_position = 2

    def vocabulary(self, folder: Path) -> Vocabulary:
        return read_byte_pairs(folder)

    def positions_and_segments(self, source: "Backbone", files: list[Path]) -> list[np.ndarray]:
        """The one segment's vector is added to every token, and KerasNLP drops it."""
        (positions,) = source.embeddings.position_embedding.get_weights()
        segments = np.zeros_like(positions[:2])
        for file in files:
            with safetensors.safe_open(file, "numpy") as tensors:
                for name in tensors.keys():  # noqa: SIM118
                    if name.endswith("embeddings.token_type_embeddings.weight"):
                        segments[:] = tensors.get_tensor(name)[0]
        return [positions, segments]
