"""The five heads of Benarab and Gui, on the [CLS] stack."""

import functools
from collections.abc import Mapping
from typing import Any

import cnntrans_tf as ct
from cnntrans_tf.backbone.feature_names import SUBSETS
from cnntrans_tf.catalogue.dimensions import (
    COUNT,
    ODD,
    RATE,
    SHARE,
    Dimension,
    Range,
    between,
    one_of,
    tuning_dimensions,
)
from cnntrans_tf.catalogue.entry import PAPER, HeadEntry, Workload, gradient_cost
from cnntrans_tf.recipe import Recipe

# The weight decay starts strong and falls, so one run passes through every strength of
# regularisation, and early stopping picks the one that suits the data.
_LINEAR = Recipe(
    base_epochs=60,
    batch_size=128,
    learning_rate=1e-2,
    schedule="constant",
    weight_decay=10,
    weight_decay_fall=1000,
    averaging=0.06,
    patience=3,
)
_ENCODER = Recipe(
    learning_rate=3e-4, cnn_learning_rate=1e-4, beta_2=0.98, epsilon=1e-9, averaging=0.25
)
_PAPER_LINEAR = PAPER.updated({"standardize": False, "input_dropout": 0.0})
_PAPER_ENCODER = _PAPER_LINEAR.updated(
    {
        "cnn_learning_rate": 1e-4,
        "schedule": "inverse-sqrt",
        "warmup": 1000 / 6000,
        "beta_2": 0.98,
        "epsilon": 1e-9,
        "dropout": 0.0,
        "initialization": "xavier",
        "feed_forward_ratio": 1.0,
    }
)
_RATIO = between(float, 0.05, 16)
_SUBSET = Dimension("stack/layers", one_of(SUBSETS), SUBSETS)
_KERNEL_SIZE = Dimension("stack/kernel_size", ODD, (3, 5, 7, 9))
_LINEAR_RATE = Dimension("stack/linear/learning_rate", RATE, Range(1e-3, 3e-2))


def _shared(num_layers: int) -> list[Dimension]:
    dropout = Dimension("stack/input_dropout", SHARE, Range(0.0, 0.5))
    return [dropout, *tuning_dimensions("stack", num_layers, ("0",))]


def _width(hidden_dim: int, *names: str) -> Dimension:
    """A share of the default sizes `names`, rounded so that the attention heads divide them."""

    def expand(share: float, options: Mapping[str, Any]) -> dict[str, int]:
        sizes = ct.layers.sizes
        heads = options.get("num_heads", 1)
        length = sizes.convolved_length(hidden_dim, options.get("kernel_size", sizes.KERNEL_SIZE))
        width = heads * max(1, int(share * length) // heads)
        output = max(8, int(share * sizes.default_output_dim(hidden_dim)))
        return {name: output if name == "output_dim" else width for name in names}

    return Dimension("stack/width", _RATIO, (1.0, 0.5, 0.25), expand=expand)


def _softmax_space(num_layers: int, hidden_dim: int) -> list[Dimension]:
    domain = between(int, 1, num_layers)
    upper = Range((num_layers + 1) // 2, num_layers)
    layer = Dimension("stack/layer", domain, upper, expand=lambda number, _: {"layers": [number]})
    return [layer, _LINEAR_RATE, *_shared(num_layers)]


def _kim_cnn_space(num_layers: int, hidden_dim: int) -> list[Dimension]:
    return [_width(hidden_dim, "pooled_dim"), *_softmax_space(num_layers, hidden_dim)]


def _cnn_cls_space(num_layers: int, hidden_dim: int) -> list[Dimension]:
    width = _width(hidden_dim, "model_dim")
    return [_SUBSET, width, _KERNEL_SIZE, _LINEAR_RATE, *_shared(num_layers)]


def _trans_enc_space(num_layers: int, hidden_dim: int) -> list[Dimension]:
    return [
        _SUBSET,
        _width(hidden_dim, "model_dim", "output_dim"),
        Dimension("stack/num_heads", COUNT, (1, 2, 5, 10, 20)),
        Dimension("stack/feed_forward_ratio", _RATIO, (0.25, 0.5, 1.0, 2.0)),
        Dimension("stack/dropout", SHARE, Range(0.0, 0.3)),
        Dimension("stack/encoder/learning_rate", RATE, Range(1e-4, 2e-3)),
        *_shared(num_layers),
    ]


def _cnn_trans_enc_space(num_layers: int, hidden_dim: int) -> list[Dimension]:
    return [_KERNEL_SIZE, *_trans_enc_space(num_layers, hidden_dim)]


def _encoder_cost(recipe: Recipe, work: Workload) -> float:
    hidden = work.architecture.hidden_dim
    options = recipe.head_options
    sizes = ct.layers.sizes
    width = options.get("model_dim") or sizes.convolved_length(hidden, sizes.KERNEL_SIZE)
    per_layer = (
        6 * width**2 + 7 * width * hidden + 2 * options.get("feed_forward_ratio", 1) * hidden**2
    )
    return gradient_cost(recipe, work, work.architecture.num_layers * per_layer)


_encoder = functools.partial(HeadEntry, default=_ENCODER, paper=_PAPER_ENCODER, cost=_encoder_cost)
ENTRIES = [
    HeadEntry("softmax", "cnntrans_tf.heads:Softmax", _LINEAR, _PAPER_LINEAR, _softmax_space),
    HeadEntry("kim-cnn", "cnntrans_tf.heads:KimCNN", _LINEAR, _PAPER_LINEAR, _kim_cnn_space),
    HeadEntry(
        "cnn-cls",
        "cnntrans_tf.heads:CNNCLS",
        _LINEAR.updated({"base_epochs": 20}),
        _PAPER_LINEAR.updated({"learning_rate": 1e-4}),
        _cnn_cls_space,
    ),
    _encoder("trans-enc", "cnntrans_tf.heads:TransEnc", dimensions=_trans_enc_space),
    _encoder("cnn-trans-enc", "cnntrans_tf.heads:CNNTransEnc", dimensions=_cnn_trans_enc_space),
]
STACK_HEADS = tuple(entry.name for entry in ENTRIES)
