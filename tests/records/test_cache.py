import hashlib
import os
import shutil
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tensorflow as tf

import cnntrans_tf as ct
from cnntrans_tf.records import filling
from cnntrans_tf.records.store import FeatureStore

import tiny_bert
from helpers import backbone_of, exported_layers, serve

TEXTS = ["my apple", "old Texas " * 9, ""]


@pytest.fixture
def extract(bert):
    return lambda *data, **kwargs: ct.extract(
        *data, **{"backbone": bert, "precision": "float32", **kwargs}
    )


def test_only_new_texts_are_computed(extract, corpus, monkeypatch):
    texts, labels = corpus
    first = extract(texts[:50] * 2)
    assert (first.report.computed, first.report.cached) == (50, 50)
    assert first.report.tokens == sum(len(text.split()) + 2 for text in texts[:50])
    assert extract(texts, labels).report.computed == 70
    monkeypatch.setattr("cnntrans_tf.records.store.open_engine", None)
    again = extract(texts[::-1], labels)
    assert (again.report.computed, again.report.tokens) == (0, 0)
    np.testing.assert_array_equal(again.to_numpy()[::-1][:50], first.to_numpy()[:50])


@pytest.mark.slow
def test_settings_that_change_values_do_not_share_rows(extract, tmp_path):
    assert extract(["a pear"]).report.computed == 1
    other = tiny_bert.write(tmp_path / "other", seed=1)
    for settings in ({"max_length": 8}, {"precision": "bfloat16"}, {"backbone": other}):
        assert extract(["a pear"], **settings).report.computed == 1


def test_auto_takes_more_exact_rows_and_no_less_exact_ones(extract, monkeypatch):
    extract(["exact"])
    extract(["rough"], precision="bfloat16")
    monkeypatch.setattr("cnntrans_tf.runtime.cpu.cpu_flags", lambda: {"avx512_bf16"})
    assert extract(["exact", "rough"], precision="auto").report.computed == 0
    monkeypatch.setattr("cnntrans_tf.runtime.cpu.cpu_flags", set)
    assert extract(["exact", "rough"], precision="auto").report.computed == 1


def test_truncation_is_reported_also_from_the_cache(extract, caplog):
    for _ in range(2):
        caplog.clear()
        assert extract(["a " * 6, "a " * 7, "a " * 30], max_length=8).report.truncated == 2
        assert "2 of 3 texts were truncated to 8 tokens" in caplog.text


def test_an_interrupted_run_resumes(extract, corpus, features, monkeypatch, cache):
    write, calls = FeatureStore.write, []

    def interrupted(store, *args):
        calls.append(write(store, *args))
        if len(calls) == 2:
            raise KeyboardInterrupt

    monkeypatch.setattr("cnntrans_tf.backbone.tokenizer.CHUNK_ROWS", 25)
    monkeypatch.setattr(FeatureStore, "write", interrupted)
    with pytest.raises(KeyboardInterrupt):
        extract(*corpus)
    resumed = extract(*corpus)
    assert (resumed.report.computed, resumed.report.cached) == (70, 50)
    np.testing.assert_allclose(resumed.to_numpy(), features.to_numpy(), atol=2e-3)
    assert not list(cache.rglob(".tmp*"))


def test_slow_work_is_saved_before_its_chunk_ends(extract, monkeypatch, cache):
    monkeypatch.setattr(filling, "SHARD_SECONDS", 0)
    extract([f"{row} " + "a " * 70 for row in range(96)])  # One chunk, in several batches.
    assert len(list(cache.rglob("cls/*.tfrecord"))) > 2


@pytest.mark.parametrize("suffix", ["tfrecord", "index"])
@pytest.mark.parametrize(
    "damage", [lambda b: b[:-40], lambda b: b"", lambda b: b[:300] + bytes([b[300] ^ 1]) + b[301:]]
)
def test_a_damaged_shard_is_named_and_recomputed(extract, corpus, cache, caplog, suffix, damage):
    expected = extract(corpus[0][:20]).to_numpy()
    (path,) = cache.rglob(f"cls/*.{suffix}")
    path.write_bytes(damage(path.read_bytes()))
    again = extract(corpus[0][:20])
    assert again.report.computed == 20
    assert path.stem in caplog.text
    np.testing.assert_allclose(again.to_numpy(), expected, atol=2e-3)


def test_a_shard_that_goes_while_in_use_is_an_error(extract, cache):
    features = extract(["a pear"])
    shutil.rmtree(cache)
    with pytest.raises(ct.InputError, match="removed while in use"):
        features.to_numpy()


def test_two_runs_share_a_cache(extract, corpus, features):
    extract(["loads the backbone"])
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(extract, [corpus[0][:80], corpus[0][40:]])
    np.testing.assert_allclose(first.to_numpy(), features.to_numpy()[:80], atol=2e-3)
    np.testing.assert_allclose(second.to_numpy(), features.to_numpy()[40:], atol=2e-3)
    assert extract(corpus[0]).report.computed == 0


def test_plain_tf_data_reads_the_cache(extract, corpus, cache):
    expected = extract(corpus[0]).to_numpy("mean")
    fields = {
        "key": tf.io.FixedLenFeature([], tf.string),
        "value": tf.io.FixedLenFeature([], tf.string),
        "shape": tf.io.FixedLenFeature([2], tf.int64),
    }
    found = {}
    for record in tf.data.TFRecordDataset(tf.io.gfile.glob(f"{cache}/v1/*/*/mean/*.tfrecord")):
        row = tf.io.parse_single_example(record, fields)
        value = tf.reshape(tf.io.decode_raw(row["value"], tf.float16), row["shape"])
        found[row["key"].numpy().decode()] = value
    keys = [hashlib.sha256(text.encode()).hexdigest()[:32] for text in corpus[0]]
    np.testing.assert_array_equal([found[key] for key in keys], expected)


@pytest.mark.slow
def test_the_cache_is_listed_and_freed(cnntrans, bert, cache, tmp_path, monkeypatch):
    monkeypatch.setenv("CNNTRANS_WEIGHTS", str(tmp_path / "weights"))
    other = shutil.copytree(bert, tmp_path / "other")
    with (other / "vocab.txt").open("a") as stream:
        stream.write("extra\n")
    for backbone, length in [(bert, 8), (bert, 9), (other, 8)]:
        options = {"max_length": length, "precision": "float32", "engine": "tensorflow"}
        ct.extract(["a", "b"], backbone=backbone, **options)
    (cache / "v1" / "mine.txt").write_text("not ours")
    for description in cache.rglob("store.json"):
        os.utime(description, (time.time() - 40 * 86400,) * 2)
    ct.extract(["a"], backbone=bert, max_length=9, precision="float32")

    here = ["cache", "--cache", cache]

    def left():
        return sorted((entry["content"], entry["rows"]) for entry in cnntrans(*here)["entries"])

    stored = sum(path.stat().st_size for path in cache.glob("v1/*/**/*") if path.is_file())
    assert cnntrans(*here)["bytes"] == stored
    assert "Say what to free" in cnntrans("cache", "--free", status=2)["error"]
    freed = cnntrans("cache", "--free", "--backbone", "other")["entries"]
    assert sorted(entry["content"] for entry in freed) == ["8-float32", "converted float32 weights"]
    assert len(left()) == 2
    cnntrans("cache", "--free", "--unused-for", "30d")
    assert left() == [("9-float32", {"cls": 2, "mean": 2})]
    cnntrans("cache", "--free", "--all")
    assert [path.name for path in cache.rglob("[!.]*") if path.is_file()] == ["mine.txt"]


@pytest.mark.parametrize("folder", ["tfrecords", "."])
def test_git_sees_none_of_the_cache_and_all_else(folder, bert, tmp_path):
    (tmp_path / "mine.txt").write_text("not ours")
    ct.extract(["a"], backbone=bert, cache=tmp_path / folder)
    subprocess.run(["git", "init", "--quiet"], cwd=tmp_path, check=True)
    assert subprocess.check_output(["git", "status", "--short"], cwd=tmp_path) == b"?? mine.txt\n"


def test_a_read_only_cache_names_the_option(bert, monkeypatch):
    monkeypatch.setattr(os, "access", lambda *_: False)  # Root could write to any real folder.
    with pytest.raises(ct.InputError, match=r"read-only.*`cache`"):
        ct.extract(["a"], backbone=bert)


@pytest.mark.slow
def test_fewer_layers_reuse_deeper_rows_and_are_all_that_is_exported(bert, corpus, tmp_path):
    settings = {"backbone": bert, "precision": "float32"}
    deep = ct.extract(corpus[0][:100], **settings).to_numpy()
    shallow = ct.extract(corpus[0], layers=2, **settings)
    assert shallow.report.computed == 20
    np.testing.assert_array_equal(shallow.to_numpy()[:100], deep[:, :2])
    expected = tiny_bert.reference_states(bert, corpus[0][-1])[:2, 0]
    np.testing.assert_allclose(shallow.to_numpy()[-1], expected, atol=2e-3)
    assert ct.extract(corpus[0], **settings).report.computed == 20

    ct.TextClassifier("kernel", layers=2, **settings).fit(*corpus).save(tmp_path / "model")
    model = ct.TextClassifier.load(tmp_path / "model")
    folder = model.export(tmp_path / "serving")
    found = serve(folder, TEXTS)["probabilities"]
    np.testing.assert_allclose(found, model.predict_proba(TEXTS), atol=2e-3)
    assert exported_layers(folder) == 2
    with pytest.raises(ct.InputError, match="layers must be from 1 to 4"):
        backbone_of(bert, layers=5)


def test_a_fully_cached_train_loads_no_weights(features, corpus, settings_for_bert, monkeypatch):
    monkeypatch.setattr("cnntrans_tf.records.store.open_engine", None)
    assert ct.TextClassifier(**settings_for_bert).fit(*corpus).scores_["validation"]["rows"] == 120
