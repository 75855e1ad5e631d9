"""The errors that stand for something which the user can fix."""

import contextlib
import difflib
import importlib.util
import shlex
from collections.abc import Collection, Iterable, Iterator, Sequence


class InputError(ValueError):
    """Bad input. The message names the cause and the fix, and needs no traceback."""


class ColumnError(InputError):
    """A table's columns are in doubt. Each of the `choices` lists options that settle it."""

    def __init__(self, problem: str, choices: Sequence[Sequence[str]] = ()) -> None:
        super().__init__(problem)
        self.problem = problem
        self.choices = choices

    def __str__(self) -> str:
        return self.message()

    def message(self, *command: str) -> str:
        lines = "".join(f"\n  {shlex.join([*command, *options])}" for options in self.choices)
        return f"{self.problem} Name the columns that you mean, as in:{lines}"


@contextlib.contextmanager
def without_column_options() -> Iterator[None]:
    """For a table whose columns no option names."""
    try:
        yield
    except ColumnError as error:
        raise InputError(
            f"{error.problem} Rename its columns to match the training data."
        ) from None


class DivergenceError(InputError):
    """The loss is no longer a finite number."""


class DiskFullError(OSError):
    """A write found no room, and changed nothing."""


def require_extra(work: str, extra: str, *modules: str) -> None:
    if not all(map(importlib.util.find_spec, modules)):
        raise InputError(
            f"{work} needs the extra {extra!r}. In the project's folder, run: "
            f"pip install '.[{extra}]'"
        )


def unknown_name(kind: str, name: object, known: Iterable[str], hint: str = "") -> InputError:
    """The error for a name that is not one of the `known` ones."""
    choices = list(known)
    close = difflib.get_close_matches(str(name), choices, n=1)
    guess = f" Did you mean {close[0]!r}?" if close else ""
    message = f"Unknown {kind} {name!r}.{guess} Choose from: {', '.join(choices)}. {hint}"
    return InputError(message.strip())


def check_choice(kind: str, name: object, known: Collection[str]) -> None:
    if name not in list(known):
        raise unknown_name(kind, name, known)
