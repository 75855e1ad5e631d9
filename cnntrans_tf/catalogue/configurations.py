"""Settings in files."""

import json
import tomllib
from pathlib import Path
from typing import Any

from cnntrans_tf.errors import InputError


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
