"""Serialisable Keras layers for stacks `[batch, layers, hidden]` and for masked tokens."""

from cnntrans_tf.layers.cnn_cls import CNNCLS
from cnntrans_tf.layers.first_encoder_layer import FirstEncoderLayer
from cnntrans_tf.layers.layer_subset import LastLayer, LayerSubset
from cnntrans_tf.layers.logit_blend import LogitBlend
from cnntrans_tf.layers.masked_convolutions import MaskedConvolutions
from cnntrans_tf.layers.masked_pooling import MaskedPooling
from cnntrans_tf.layers.ngram_scores import HashedNGramScores, NGramScores
from cnntrans_tf.layers.pair_contrast import PairContrast
from cnntrans_tf.layers.rbf_scores import ProjectedRBFScores, RBFScores
from cnntrans_tf.layers.row_temperature import RowTemperature
from cnntrans_tf.layers.second_encoder_layer import SecondEncoderLayer
from cnntrans_tf.layers.stack_blocks import StackBlocks
from cnntrans_tf.layers.standardization import Standardization
from cnntrans_tf.layers.target_scale import TargetScale
from cnntrans_tf.layers.token_encoder_block import TokenEncoderBlock
from cnntrans_tf.layers.tree_scores import TreeScores
from cnntrans_tf.layers.trigram_bag import TrigramBag
from cnntrans_tf.layers.tuned_layers import TunedLayers

__all__ = [
    "CNNCLS",
    "FirstEncoderLayer",
    "HashedNGramScores",
    "LastLayer",
    "LayerSubset",
    "LogitBlend",
    "MaskedConvolutions",
    "MaskedPooling",
    "NGramScores",
    "PairContrast",
    "ProjectedRBFScores",
    "RBFScores",
    "RowTemperature",
    "SecondEncoderLayer",
    "StackBlocks",
    "Standardization",
    "TargetScale",
    "TokenEncoderBlock",
    "TreeScores",
    "TrigramBag",
    "TunedLayers",
]
