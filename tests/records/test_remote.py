"""Apache Beam, and caches that are not on the local disk."""

import sys

import numpy as np
import pytest
from fsspec.implementations.memory import MemoryFileSystem
from upath import UPath

import cnntrans_tf as ct
from cnntrans_tf.data import as_examples
from cnntrans_tf.records import FeatureStore, shards
from cnntrans_tf.runtime.settings import Runtime

from helpers import backbone_of


@pytest.mark.slow
def test_beam_fills_the_same_cache(cnntrans, data, bert, cache, features, corpus, tmp_path):
    settings = ["--backbone", bert, "--precision", "float32", "--cache", f"file://{cache}"]
    ct.extract(corpus[0][:20], backbone=bert, precision="float32")
    options = ["--direct_num_workers", 1, "--direct_running_mode", "multi_processing"]
    result = cnntrans("extract", data, *settings, "--runner", "FnApiRunner", *options)
    assert (result["computed"], result["cached"]) == (100, 20)
    assert sum(len(shards.read_index(path)) for path in cache.rglob("cls/*.tfrecord")) == 120
    assert not list(cache.rglob("*.bundle"))
    found = ct.extract(corpus[0], backbone=bert, precision="float32")
    np.testing.assert_allclose(found.to_numpy("mean"), features.to_numpy("mean"), atol=2e-3)
    assert cnntrans("train", data, *settings, "--out", tmp_path / "model")["computed"] == 0


def test_a_retried_bundle_leaves_no_duplicates(bert, corpus, cache, monkeypatch):
    beam = ct.records.beam
    backbone, examples = backbone_of(bert), as_examples(corpus[0])
    wanted = dict.fromkeys(["cls", "mean"], np.ones(120, bool))
    bundle = next(beam._stage(examples, wanted, np.ones(120, int), cache / "staging"))
    address = (
        backbone.config,
        Runtime(cache=str(cache)),
        backbone.checkpoint.fingerprint,
    )
    publish, calls = shards.publish, []

    def flaky(draft, path):
        calls.append(path.parent.name)
        if len(calls) == 2:
            raise OSError("The worker is gone.")
        publish(draft, path)

    monkeypatch.setattr(shards, "publish", flaky)
    with pytest.raises(ct.InputError, match="gone"):
        beam.run_bundle(bundle, *address)
    for _ in range(2):
        beam.run_bundle(bundle, *address)
    assert calls == ["cls", "mean", "mean"]
    assert FeatureStore(backbone, Runtime()).locate("mean", examples.keys).found.sum() == 15


def test_a_remote_cache(bert, corpus, features):
    settings = {"backbone": bert, "precision": "float32", "cache": "ram://bucket/cache"}
    report = ct.extract(corpus[0], **settings).report
    assert ct.extract(corpus[0], **settings).report.computed == 0
    (shard,) = UPath(report.path).glob("cls/*.tfrecord")
    shard.write_bytes(b"damaged")
    again = ct.extract(corpus[0], **settings)
    assert again.report.computed == 120
    np.testing.assert_allclose(again.to_numpy(), features.to_numpy(), atol=2e-3)


@pytest.mark.parametrize(
    "options", [["FlinkRunner"], ["SparkRunner", "--environment_type", "DOCKER"]]
)
def test_docker_workers_need_a_remote_cache(cnntrans, data, bert, options):
    result = cnntrans("extract", data, "--backbone", bert, "--runner", *options, status=2)
    assert "Docker workers cannot see the cache" in result["error"]


def test_a_bucket_that_cannot_be_used_names_the_cause(cnntrans, data, bert, monkeypatch):
    def refuse(*arguments, **options):
        raise PermissionError("Access denied")

    command = ["extract", data, "--backbone", bert, "--cache"]
    monkeypatch.setitem(sys.modules, "s3fs", None)
    assert "Install s3fs" in cnntrans(*command, "s3://bucket/cache", status=2)["error"]
    for method in ("info", "ls", "exists", "_open"):
        monkeypatch.setattr(MemoryFileSystem, method, refuse)
    error = cnntrans(*command, "ram://refusing/cache", status=2)["error"]
    assert "Access denied" in error
    assert "--cache" in error
