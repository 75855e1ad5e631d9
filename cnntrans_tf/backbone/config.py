"""`BackboneConfig`: which backbone, and how much of a text it reads."""

import contextlib
import dataclasses
from typing import Annotated

from cnntrans_tf.errors import InputError, check_choice
from cnntrans_tf.runtime.validation import Choices
from cnntrans_tf.storage.paths import PathLike

DEFAULT_BACKBONE = "google-bert/bert-base-uncased"
SIMILARITY_BACKBONE = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL_BACKBONE = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
MPNET = "sentence-transformers/all-mpnet-base-v2"
DEBERTA = "MoritzLaurer/deberta-v3-base-zeroshot-v2.0"
XLM_ROBERTA = "FacebookAI/xlm-roberta-base"
LONG_TEXTS = ("truncate", "windows")


@dataclasses.dataclass(frozen=True)
class BackboneConfig:
    """Which backbone, and how much of a text it reads.

    Args:
        backbone: A Hugging Face name or `NAME@REVISION`, a KerasHub preset or a folder. In
            training, `auto` tries a short list, and is the default of the head `auto`. Otherwise
            the default is BERT-base.
        max_length: Tokens kept of each row. By default 512, or the backbone's limit if lower.
        long_texts: `truncate`, or `windows` to run a long text in parts and pool them.
        layers: Runs only so many of the first layers. `auto` takes the fewest that lose at most
            half a point of accuracy, and `auto:2` at most two points.
        prompt: Goes before each text, such as `"query: "` for E5. By default the one that the
            checkpoint declares, if any. `""` is none.
    """

    backbone: PathLike = DEFAULT_BACKBONE
    max_length: int | None = None
    long_texts: Annotated[str, Choices(*LONG_TEXTS)] = "truncate"
    layers: int | str | None = None
    prompt: str | None = None

    def __post_init__(self) -> None:
        check_choice("way with long texts", self.long_texts, LONG_TEXTS)
        if isinstance(self.layers, str):
            allowed_loss(self.layers)
        if not isinstance(self.prompt, str | None):
            raise InputError(f"prompt must be a text, such as 'query: ', not {self.prompt!r}.")


def is_auto(backbone: PathLike) -> bool:
    """Whether it is `auto`, or `auto:A,B` with a list to choose from."""
    return str(backbone).partition(":")[0] == "auto"


def allowed_loss(layers: str) -> float:
    """The points of accuracy that `--layers auto` may give up.

    >>> allowed_loss("auto"), allowed_loss("auto:1.5")
    (0.5, 1.5)
    """
    word, _, points = layers.partition(":")
    with contextlib.suppress(ValueError):
        if word == "auto" and 0 <= (loss := float(points or 0.5)) < 100:
            return loss
    raise InputError(f"layers must be a number, auto or such as auto:1.5, not {layers!r}.")
