"""The backbones that `auto` tries, and fetching them."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from cnntrans_tf.backbone.config import (
    DEBERTA,
    MPNET,
    MULTILINGUAL_BACKBONE,
    SIMILARITY_BACKBONE,
    XLM_ROBERTA,
    BackboneConfig,
)
from cnntrans_tf.backbone.declared import KNOWN
from cnntrans_tf.backbone.hub import needs_download
from cnntrans_tf.data import Examples
from cnntrans_tf.errors import InputError, option
from cnntrans_tf.records.advice import is_foreign
from cnntrans_tf.records.store import FeatureStore, open_store
from cnntrans_tf.runtime.progress import log
from cnntrans_tf.runtime.settings import Runtime

_MEGABYTES = {
    SIMILARITY_BACKBONE: 90,
    MPNET: 440,
    DEBERTA: 380,
    MULTILINGUAL_BACKBONE: 470,
    XLM_ROBERTA: 1120,
}


class ShortList(NamedTuple):
    """Those that always run, from the cheapest, and one that joins where it may win."""

    usual: list[str]
    reserve: str


def short_list(examples: Examples) -> ShortList:
    """By the language, and by whether the rows are pairs.

    On single texts, a backbone that was not trained for similarity wins only with many rows, or
    where the label is not about the subject. On pairs it usually wins.
    """
    if any(map(is_foreign, examples.text_columns)):
        return ShortList([MULTILINGUAL_BACKBONE], XLM_ROBERTA)
    if examples.pairs is None:
        return ShortList([SIMILARITY_BACKBONE, MPNET], DEBERTA)
    return ShortList([SIMILARITY_BACKBONE, DEBERTA], MPNET)


def own_list(config: BackboneConfig) -> list[str]:
    """The names in `auto:A,B`."""
    names = str(config.backbone).partition(":")[2].split(",")
    return [name.strip() for name in names if name.strip()]


def open_candidates(
    config: BackboneConfig, runtime: Runtime, examples: Examples, with_reserve: bool = True
) -> Iterator[tuple[str, FeatureStore]]:
    """Those that can be had, of the user's own list or else the short list, one after another.

    With none of the short list to be had, it is another known backbone that is on this machine.
    """
    listed = own_list(config)
    usual, reserve = short_list(examples)
    names = listed or ([*usual, reserve] if with_reserve else usual)
    is_any = False
    for found in open_available(names, config, runtime):
        is_any = True
        yield found
    if is_any:
        return
    spares = [] if listed else [reserve, *KNOWN]
    spares = [name for name in spares if name not in names and not needs_download(name)]
    if not spares:
        raise InputError(
            f"Cannot get any of the backbones {', '.join(names)}, for the reasons above. Check "
            "the network connection, or name one that is on this machine with "
            f"{option('backbone')}."
        )
    yield spares[0], open_store(dataclasses.replace(config, backbone=spares[0]), runtime)


def open_available(
    names: Sequence[str], config: BackboneConfig, runtime: Runtime
) -> Iterator[tuple[str, FeatureStore]]:
    for name in names:
        try:
            if needs_download(name):
                size = f" ({_MEGABYTES[name]:,} MB)" if name in _MEGABYTES else ""
                log.warning("This will download %s%s.", name, size)
            yield name, open_store(dataclasses.replace(config, backbone=name), runtime)
        except InputError as error:
            log.warning("Leaving %s out. %s", name, error)
