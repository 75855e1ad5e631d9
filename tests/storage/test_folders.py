"""Folders that are replaced while others use them, and places that must not be written."""

import concurrent.futures
import dataclasses
import os
import shutil
import socket
import sys
from pathlib import Path

import pytest

import cnntrans_tf as ct
from cnntrans_tf.estimator import estimator_for
from cnntrans_tf.model.folder import check_model_target, read_model
from cnntrans_tf.model.trained_model import TrainedModel
from cnntrans_tf.storage.atomic import scratch
from cnntrans_tf.storage.folders import atomic_folder
from cnntrans_tf.storage.paths import any_path, local_path


@pytest.mark.slow
def test_every_save_lands_and_every_load_is_whole(model):
    stored = read_model(model)
    (model / "notes").mkdir()
    (model / "notes" / "mine.txt").write_text("mine")

    def save(saver):
        for number in range(20):
            check_model_target(model)
            with atomic_folder(model, ["model.json", "head.keras", "seen.npy"]) as draft:
                (draft / "head.keras").write_bytes(name := f"{saver} {number}".encode())
                dataclasses.replace(stored.manifest, head=name.decode()).write(draft, {})

    def load(savers):
        seen = set()
        while not all(saver.done() for saver in savers):
            found = read_model(model)
            head = found.files["head.keras"]
            assert head in (found.manifest.head.encode(), stored.files["head.keras"])
            seen.add(found.manifest.head)
        return seen

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with concurrent.futures.ThreadPoolExecutor(4) as pool:
            savers = [pool.submit(save, name) for name in "ab"]
            loaders = [pool.submit(load, savers) for _ in range(2)]
            assert [saver.result() for saver in savers] == [None, None]
            assert all(len(loader.result()) > 2 for loader in loaders)
    finally:
        sys.setswitchinterval(interval)
    assert read_model(model).manifest.head in ("a 19", "b 19")
    assert (model / "notes" / "mine.txt").read_text() == "mine"
    assert list(model.parent.iterdir()) == [model]


def test_a_model_that_was_read_outlives_its_folder(model, classifier, corpus):
    stored = read_model(model)
    shutil.rmtree(model)
    loaded = estimator_for(TrainedModel.load(stored), ct.TextClassifier)
    assert loaded.predict(corpus[0]).tolist() == classifier.predict(corpus[0]).tolist()


def test_a_reader_leaves_a_half_finished_save_alone(model):
    aside = model.rename(model.with_name(".model.previous"))
    assert read_model(model).manifest.head == "softmax"
    assert list(model.parent.iterdir()) == [aside]


@pytest.mark.parametrize("part", ["", "model.json"])
def test_a_write_protected_model_is_refused_before_training(cnntrans, data, model, part, cache):
    (model / part).chmod(0o555)
    assert "write-protected" in cnntrans("train", data, "--out", model, status=2)["error"]
    assert not cache.exists()


def test_a_write_protected_file_is_not_replaced(cnntrans, data, model):
    data.chmod(0o444)
    assert "write-protected" in cnntrans("predict", model, data, "--out", data, status=2)["error"]


def test_another_machines_draft_stays_until_it_is_old(tmp_path, monkeypatch):
    with scratch(tmp_path) as draft:
        pass
    draft.touch()
    (lock := draft.with_suffix(".lock")).touch()
    monkeypatch.setattr(socket, "gethostname", lambda: "another")
    with scratch(tmp_path):
        assert draft.exists()
    os.utime(lock, (0, 0))
    with scratch(tmp_path):
        assert not draft.exists()


@pytest.mark.parametrize("wrap", [str, Path])
def test_addresses(wrap, monkeypatch):
    monkeypatch.setenv("HOME", "/home/me")
    for given, place in {
        "file:///data/my%20out": "/data/my out",
        "FILE:/data/out": "/data/out",
        "~/out": "/home/me/out",
        "run:1/out": "run:1/out",
    }.items():
        assert local_path(wrap(given)) == Path(place)
    assert str(any_path(wrap("gs://bucket/cache"))) == "gs://bucket/cache"
    with pytest.raises(ct.InputError, match="gs://bucket/out"):
        local_path(wrap("gs://bucket/out"))


@pytest.mark.parametrize(
    "command",
    [
        "train DATA --out s3://bucket/out",
        "train DATA --out out --report s3://bucket/out.html",
        "train DATA --out out --tensorboard nosuch://bucket/out",
        "extract DATA --out s3://bucket/out",
        "search DATA --out s3://bucket/out",
        "compare DATA --out s3://bucket/out",
        "predict MODEL DATA --out s3://bucket/out.csv",
        "evaluate MODEL DATA --report s3://bucket/out.html",
        "export MODEL s3://bucket/out",
    ],
)
def test_a_remote_output_is_refused_before_the_work(
    cnntrans, command, data, model, bert, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    words = [{"DATA": data, "MODEL": model}.get(word, word) for word in command.split()]
    assert "://bucket/out" in cnntrans(*words, "--backbone", bert, status=2)["error"]
    assert set(tmp_path.iterdir()) == {data, model}


@pytest.mark.slow
def test_a_file_address_is_a_local_path(cnntrans, data, bert, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    out = tmp_path / "out"
    model, served, rows = ((out / name).as_uri() for name in ("model", "served", "rows.csv"))
    cnntrans("train", data.as_uri(), "--backbone", bert, "--head", "ngrams", "--out", model)
    cnntrans("export", model, served)
    cnntrans("predict", model, data, "--out", rows)
    assert {path.name for path in out.iterdir()} == {"model", "served", "rows.csv"}
    assert {path.name for path in tmp_path.iterdir()} == {"out", "data.csv", "cache"}
