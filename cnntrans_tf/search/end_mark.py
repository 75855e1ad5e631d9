"""How a worker on another machine learns that it is waiting for a chief that has ended."""

import contextlib
import json
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from cnntrans_tf.storage.atomic import write_json


class EndMark:
    """A file in the search's folder. `command` tells one run's settings from another's."""

    def __init__(self, folder: Path, command: str, restart: bool) -> None:
        self.path = folder / "ended.json"
        self.command = command
        self.restart = restart
        self._at_start = self._read()

    @contextlib.contextmanager
    def leaving(self, has_workers: bool) -> Iterator[None]:
        """The chief's side. It leaves the mark however it ends, short of a kill."""
        finished = None
        try:
            yield
            finished = self.command
        finally:
            if has_workers and self.path.with_name("search.json").exists():
                with contextlib.suppress(OSError):
                    write_json(self.path, {"finished": finished, "run": uuid.uuid4().hex})

    def has_ended(self) -> bool:
        """Whether a chief has left since this process began, or had finished this very command."""
        mark = self._read()
        return mark != self._at_start or (mark.get("finished") == self.command and not self.restart)

    def _read(self) -> dict[str, Any]:
        return json.loads(self.path.read_bytes()) if self.path.is_file() else {}
