"""Finding a checkpoint's folder by name, and downloading it once."""

import contextlib
import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import huggingface_hub
from huggingface_hub.errors import GatedRepoError

import cnntrans_tf as ct
from cnntrans_tf.backbone.config import DEFAULT_BACKBONE
from cnntrans_tf.backbone.files import (
    KERAS_VOCABULARY,
    WEIGHTS,
    check_not_pickled,
    load_json,
    matching,
    missing_weights,
)
from cnntrans_tf.errors import InputError
from cnntrans_tf.runtime.progress import log
from cnntrans_tf.runtime.startup import import_tensorflow
from cnntrans_tf.storage.disk_cache import DiskCache

# Without tokenizer.json, these change the ids.
_SETTINGS = "tokenizer_config.json"
_ADDED = "added_tokens.json"
_SMALL_FILES = [
    *("config.json", "metadata.json", "model.*.json"),
    *("tokenizer.json", "vocab.txt", "vocab.json", "merges.txt", KERAS_VOCABULARY),
    *(_SETTINGS, _ADDED, "special_tokens_map.json"),
]
_ADVICE = f"Give a Hugging Face name such as {DEFAULT_BACKBONE}, a KerasHub preset or a folder."


class Location(NamedTuple):
    """`name` finds `folder` again from anywhere. A Hugging Face name has a commit as `revision`."""

    name: str
    folder: Path
    revision: str | None = None


def locate(address: str, check: Callable[[Path], object]) -> Location:
    """Before any weights download, `check` gets a folder with the other files, and may refuse."""
    folder = Path(address).expanduser()
    if address and folder.is_dir():
        return Location(str(folder.resolve()), folder.resolve())
    if _is_path(address):
        raise InputError(f"The backbone {address!r} is not a folder. {_ADVICE}")
    name, repository, revision = _parse(address)
    if _is_preset(address):
        import_tensorflow()
        with _download_errors(address):
            return Location(name, ct.backbone.presets.download_preset(name))
    with _download_errors(address):
        if cached := _cached(repository, revision):
            return Location(name, cached, cached.name)
        config = huggingface_hub.hf_hub_download(repository, "config.json", revision=revision)
        folder = Path(config).parent  # It is named after its commit.
        # File by file, since `snapshot_download` answers a refusal with what the cache has.
        files = _list_files(repository, folder.name)
        _download(repository, folder.name, matching(files, *_SMALL_FILES))
    check(folder)
    if missing_weights(folder):
        check_not_pickled(address, files)
        log.info("Downloading %s", repository)
        with _download_errors(address):
            _download(repository, folder.name, matching(files, *WEIGHTS))
    return Location(name, folder, folder.name)


def fetch_if_it_exists(name: str, folder: Path, file: str) -> None:
    """Makes sure that a snapshot's `folder` lacks the file only if its commit does.

    The hub's cache goes by file, and other libraries fetch only the ones that they read.
    """
    repository = _parse(name)[1]
    commit = folder.name
    if not _is_settled(repository, commit, file):
        advice = (
            f"The cache does not say whether it has a {file}, which decides how it is used. Run "
            f"this once with a network, or to use just the cached files, give the folder {folder}"
        )
        with _download_errors(name, advice):
            _download(repository, commit, matching(_list_files(repository, commit), file))


def needs_download(address: str) -> bool:
    """Whether it is a Hugging Face name that is not all on this machine."""
    return not (_is_path(address) or _is_preset(address) or cached_revision(address))


def cached_revision(address: str) -> str | None:
    """The commit that a Hugging Face name means on this machine, if it is all here."""
    if _is_path(address) or _is_preset(address):
        return None
    with _download_errors(address):
        folder = _cached(*_parse(address)[1:])
    return folder.name if folder else None


def _is_path(address: str) -> bool:
    return not address or address.startswith(("/", ".", "~")) or Path(address).exists()


def _is_preset(address: str) -> bool:
    """KerasHub's presets are written with underscores, and have no owner in front."""
    return "_" in address and "/" not in address and "@" not in address


def _parse(address: str) -> tuple[str, str, str | None]:
    name, _, revision = address.partition("@")
    return name, name.removeprefix("hf://"), revision or None


def _cached(repository: str, revision: str | None) -> Path | None:
    config = huggingface_hub.try_to_load_from_cache(repository, "config.json", revision=revision)
    if not isinstance(config, str) or missing_weights(folder := Path(config).parent):
        return None
    if (folder / "tokenizer.json").exists():
        return folder
    if (folder / "vocab.txt").exists() and _is_settled(repository, folder.name, _SETTINGS):
        size = (folder / "vocab.txt").read_bytes().rstrip(b"\n").count(b"\n") + 1
    elif (folder / "vocab.json").exists() and (folder / "merges.txt").exists():
        size = len(load_json(folder / "vocab.json"))
    else:
        return None
    has_all_tokens = size >= load_json(Path(config)).get("vocab_size", 0)
    return folder if has_all_tokens or _is_settled(repository, folder.name, _ADDED) else None


def _is_settled(repository: str, commit: str, file: str) -> bool:
    """Whether the file is on this machine, or is known not to exist."""
    if huggingface_hub.try_to_load_from_cache(repository, file, revision=commit):
        return True
    listed = _listing(repository, commit).read()
    return listed is not None and file not in json.loads(listed)


def _list_files(repository: str, commit: str) -> list[str]:
    """Asking for a file does not do: the hub's client takes a mirror's 404 for a broken network."""

    def ask() -> str:
        return json.dumps(huggingface_hub.HfApi().list_repo_files(repository, revision=commit))

    return json.loads(_listing(repository, commit).read_or(ask))


def _listing(repository: str, commit: str) -> DiskCache:
    return DiskCache("hub-files", f"{repository}@{commit}")


def _download(repository: str, commit: str, files: list[str]) -> None:
    for file in files:
        huggingface_hub.hf_hub_download(repository, file, revision=commit)


@contextlib.contextmanager
def _download_errors(address: str, advice: str = "") -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # Each hub, and its HTTP client, has errors of its own.
        reason = " ".join(str(error).split()) or type(error).__name__
        advice = advice or f"Check the name and the network connection. {_ADVICE}"
        responses = (getattr(each, "response", None) for each in (error, error.__cause__))
        if any(getattr(response, "status_code", None) == 429 for response in responses):
            reason = "Hugging Face is limiting the requests from here (status 429)."
            advice = "Wait and run this again, or raise the limit with `hf auth login` or HF_TOKEN."
        if isinstance(error, GatedRepoError):
            advice = "It is gated: ask for access on its page, and then run `hf auth login`."
        raise InputError(f"Cannot get the backbone {address!r}: {reason}\n{advice}") from error
