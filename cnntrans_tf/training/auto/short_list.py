"""The backbones that `auto` tries, and fetching them."""

import dataclasses

from cnntrans_tf.backbone.config import (
    DEFAULT_BACKBONE,
    MULTILINGUAL_BACKBONE,
    SIMILARITY_BACKBONE,
    BackboneConfig,
)
from cnntrans_tf.backbone.hub import needs_download
from cnntrans_tf.backbone.languages import is_foreign
from cnntrans_tf.data import Examples
from cnntrans_tf.errors import InputError
from cnntrans_tf.records.store import FeatureStore, open_store
from cnntrans_tf.runtime.progress import log
from cnntrans_tf.runtime.settings import Runtime

_MPNET = "sentence-transformers/all-mpnet-base-v2"
_ROBERTA = "FacebookAI/roberta-base"
_NLI = "cross-encoder/nli-MiniLM2-L6-H768"
_XLM_ROBERTA = "FacebookAI/xlm-roberta-base"
_MEGABYTES = {
    SIMILARITY_BACKBONE: 90,
    _MPNET: 440,
    _ROBERTA: 500,
    _NLI: 330,
    MULTILINGUAL_BACKBONE: 470,
    _XLM_ROBERTA: 1120,
}


def short_list(examples: Examples) -> list[str]:
    if any(map(is_foreign, examples.text_columns)):
        return [MULTILINGUAL_BACKBONE, _XLM_ROBERTA]
    return (
        [SIMILARITY_BACKBONE, _MPNET, _ROBERTA]
        if examples.pairs is None
        else [SIMILARITY_BACKBONE, _NLI, _MPNET]
    )


def open_candidates(
    config: BackboneConfig, runtime: Runtime, examples: Examples
) -> dict[str, FeatureStore]:
    """Those that can be had, of the short list or of the list in `auto:A,B`."""
    listed = [name.strip() for name in str(config.backbone).partition(":")[2].split(",")]
    names = [name for name in listed if name] or short_list(examples)
    if absent := list(filter(needs_download, names)):
        sized = (f"{n} ({_MEGABYTES[n]:,} MB)" if n in _MEGABYTES else n for n in absent)
        log.warning("--backbone auto will download %s.", ", ".join(sized))
    stores, problems = {}, []
    for name in names:
        try:
            stores[name] = open_store(dataclasses.replace(config, backbone=name), runtime)
        except InputError as error:
            problems.append(error)
            log.warning("Leaving %s out. %s", name, error)
    if stores:
        return stores
    if any(listed) or needs_download(DEFAULT_BACKBONE):
        raise problems[0]
    default = dataclasses.replace(config, backbone=DEFAULT_BACKBONE)
    return {DEFAULT_BACKBONE: open_store(default, runtime)}
