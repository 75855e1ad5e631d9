"""Keras models from features to class probabilities. Import this before `load_model`."""

from cnntrans_tf.heads.blend import Blend
from cnntrans_tf.heads.centroids import Centroids
from cnntrans_tf.heads.cnn_cls import CNNCLS
from cnntrans_tf.heads.cnn_trans_enc import CNNTransEnc
from cnntrans_tf.heads.fine_tuned import FineTuned
from cnntrans_tf.heads.head import Head
from cnntrans_tf.heads.kernel import Kernel
from cnntrans_tf.heads.kim_cnn import KimCNN
from cnntrans_tf.heads.ngrams import NGrams
from cnntrans_tf.heads.softmax import Softmax
from cnntrans_tf.heads.student import Student
from cnntrans_tf.heads.token_head import TokenHead
from cnntrans_tf.heads.trans_enc import TransEnc
from cnntrans_tf.heads.trees import Trees

__all__ = [
    "CNNCLS",
    "Blend",
    "CNNTransEnc",
    "Centroids",
    "FineTuned",
    "Head",
    "Kernel",
    "KimCNN",
    "NGrams",
    "Softmax",
    "Student",
    "TokenHead",
    "TransEnc",
    "Trees",
]
