"""The errors that stand for something which the user can fix, and how they name an option."""

import contextlib
import difflib
import importlib.util
import itertools
import shlex
import threading
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

# The options whose twins in Python are not plain arguments of the same name.
_IN_PYTHON = {
    **{name: f"Columns({name}=...)" for name in ("text", "text_pair", "label", "group", "weight")},
    **{
        name: f"Dialect({name}=...)"
        for name in ("format", "separator", "encoding", "quotes", "sheet")
    },
    "header": "Dialect(header=True)",
    "no_header": "Dialect(header=False)",
    "single_label": "multi_label=False",
    "task": "Columns(task=...)",
    "exact_labels": "exact_labels=True",
    "overwrite": "overwrite=True",
    "restart": "restart=True",
    "validation": "validation_data=...",
    "test": "test_data=...",
    "baseline": "head=...",
    "head_module": "an import",
}
_shell = threading.Event()


@contextlib.contextmanager
def in_the_shell() -> Iterator[None]:
    """Meanwhile, messages are for someone who has typed a command."""
    _shell.set()
    try:
        yield
    finally:
        _shell.clear()


def is_in_the_shell() -> bool:
    return _shell.is_set()


def option(name: str, value: object = None) -> str:
    """As the reader of a message would type it.

    >>> option("max_length"), option("long_texts", "windows"), option("label")
    ('`max_length`', "long_texts='windows'", 'Columns(label=...)')
    >>> with in_the_shell():
    ...     option("max_length"), option("long_texts", "windows")
    ('--max-length', '--long-texts windows')
    """
    if is_in_the_shell():
        flag = f"--{name.replace('_', '-')}"
        return flag if value is None else f"{flag} {value}"
    if value is None:
        return _IN_PYTHON.get(name, f"`{name}`")
    return _IN_PYTHON.get(name, f"{name}=...").replace("...", repr(value))


class InputError(ValueError):
    """Bad input. The message names the cause and the fix, and needs no traceback."""


class ColumnError(InputError):
    """A table's columns are in doubt. Each of the `choices` settles it, with columns by role."""

    def __init__(self, problem: str, choices: Sequence[Mapping[str, Sequence[str]]] = ()) -> None:
        super().__init__(problem)
        self.problem = problem
        self.choices = choices

    def __str__(self) -> str:
        return self.message()

    def message(self, *command: str) -> str:
        """In the shell, each choice follows the `command` that was typed."""

        def typed(choice: Mapping[str, Sequence[str]]) -> str:
            if is_in_the_shell():
                pairs = ((option(role), name) for role, names in choice.items() for name in names)
                return shlex.join([*command, *itertools.chain.from_iterable(pairs)])
            values = {
                role: names[0] if len(names) == 1 else names for role, names in choice.items()
            }
            return f"Columns({', '.join(f'{role}={value!r}' for role, value in values.items())})"

        lines = "".join(f"\n  {typed(choice)}" for choice in self.choices)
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
