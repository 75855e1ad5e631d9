"""Settings in files, and the twelve winning architectures of Kenneweg, Schroeder and Hammer."""

import json
import tomllib
from pathlib import Path
from typing import Any

from cnntrans_tf.errors import InputError

_FIELDS = ["pooling", "dense_layers", "units", "conv_layers", "filters", "kernel_size", "skip"]
_FIELDS += ["encoder_layers", "num_heads"]
# The paper's Table 1, on whole data sets, and its Table 3, on 500 rows.
_WINNERS = {
    "nas-sst2": ("mean", 5, 50, 0, None, None, None, 1, 4),
    "nas-cola": ("cls", 1, None, 0, None, None, None, 0, None),
    "nas-mrpc": ("cls", 4, 74, 4, 107, 7, True, 4, 16),
    "nas-mnli": ("max", 3, 117, 3, 9, 11, True, 0, None),
    "nas-rte": ("cls", 1, None, 0, None, None, None, 0, None),
    "nas-qqp": ("max", 1, None, 2, 159, 7, True, 0, None),
    "nas-sst2-small": ("max", 1, None, 0, None, None, None, 1, 8),
    "nas-cola-small": ("cls", 1, None, 0, None, None, None, 0, None),
    "nas-mrpc-small": ("mean", 2, 60, 2, 90, 7, True, 0, None),
    "nas-mnli-small": ("max", 2, 172, 2, 75, 11, False, 0, None),
    "nas-rte-small": ("mean", 1, None, 5, 14, 5, True, 0, None),
    "nas-qqp-small": ("cls", 2, 122, 1, 43, 11, False, 0, None),
}
PUBLISHED: dict[str, dict[str, Any]] = {
    name: {
        **{field: value for field, value in zip(_FIELDS, row, strict=True) if value is not None},
        "fine_tune": "all",
    }
    for name, row in _WINNERS.items()
}


def read_settings(path: Path) -> dict[str, Any]:
    """The fields of a small `.json` file, or else of a TOML one."""
    try:
        text = path.read_text(encoding="utf-8-sig")
        settings = json.loads(text) if path.suffix == ".json" else tomllib.loads(text)
    except FileNotFoundError:
        raise InputError(f"There is no file {path}. Check the path.") from None
    except (ValueError, RecursionError) as error:
        kind = "JSON" if path.suffix == ".json" else "TOML"
        raise InputError(f"{path} is not valid {kind}: {error}") from error
    if not isinstance(settings, dict):
        raise InputError(f"{path} must hold one object, with a value for each field.")
    return settings


def read_configuration(path: Path) -> tuple[str, dict[str, Any]]:
    """The file's `head`, and its other fields, which are that head's options."""
    options = read_settings(path)
    head = options.pop("head", None)
    if not isinstance(head, str) or Path(head).suffix:
        raise InputError(f"{path}: the field 'head' must name a head, such as \"tokens\".")
    return head, options
