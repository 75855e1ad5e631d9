"""What earlier releases stored, brought up to today's formats as it is read."""

import contextlib
import json
from pathlib import Path


def comparison_runs(folder: Path) -> dict[tuple[str, str, int, int], Path]:
    """The runs of version 1 by their data set, head, seed and fold, with the latest of each.

    They are named after a hash of their release's own source, which no later one can repeat.
    """
    found = {}
    for path in sorted(folder.glob("*.json"), key=lambda path: path.stat().st_mtime):
        with contextlib.suppress(ValueError, KeyError, TypeError):
            run = json.loads(path.read_bytes())
            if run["format_version"] == 1:
                found[run["data"], run["head"], run["seed"], run["fold"]] = path
    return found
