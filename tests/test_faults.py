"""Real processes are killed, interrupted and starved of disk. None of them has a network."""

import os
import random
import shutil
import signal
import time

import numpy as np
import pytest
import tensorflow as tf
from conftest import output

import cnntrans_tf as ct
from cnntrans_tf.hashing import file_digest
from cnntrans_tf.records import list_cache, shards
from cnntrans_tf.saving.manifest import read_manifest

KILLED = -signal.SIGKILL


@pytest.fixture
def run(processes):
    return lambda *command, **fault: processes({"command": command, **fault})[0]


def contents(folder):
    return {
        path.relative_to(folder): file_digest(path)
        for path in folder.rglob("*.*")
        if path.is_file()
    }


def drafts(folder):
    return list(folder.rglob(".tmp-*"))


def test_killed_extraction_keeps_its_shards_and_resumes(run, data, bert, cache, features, corpus):
    draw, command = (
        random.Random(0),
        ["extract", data, "--backbone", bert, "--precision", "float32"],
    )
    for _ in range(3):
        before = {name: h for name, h in contents(cache).items() if name.suffix == ".tfrecord"}
        fault = {"change": draw.randrange(10, 50), "delay": draw.choice([0, 0.001])}
        assert run(*command, watch=str(cache), **fault)["status"] == KILLED
        assert before.items() <= contents(cache).items()
        assert all(map(shards.is_intact, cache.rglob("*.tfrecord")))
    assert 0 < output(run(*command))["computed"] < 120
    again = ct.extract(*corpus, backbone=bert, precision="float32")
    assert again.report.computed == 0
    np.testing.assert_allclose(again.to_numpy(), features.to_numpy(), atol=2e-3)


def test_killed_saving_leaves_the_old_model_or_the_new(run, model, classifier, tmp_path):
    target = tmp_path / "out" / "model"
    new = tmp_path / "new"
    ct.TextClassifier.load(model).set_params(min_confidence=0.5).save(new)
    shutil.copytree(model, target)
    changes = run("save", new, target, watch=str(target.parent))["stderr"].count("<change>")
    found = set()
    for change in [
        *random.Random(0).sample(range(1, changes - 5), 9),
        *range(changes - 5, changes),
    ]:
        shutil.rmtree(target.parent)
        shutil.copytree(model, target)
        (target / "notes.txt").write_text("mine")
        assert run("save", new, target, watch=str(target.parent), change=change)["status"] == KILLED
        found.add(read_manifest(target).decision.min_confidence)  # It verifies the checksums.
        assert (target / "notes.txt").read_text() == "mine"
    assert found == {0, 0.5}
    classifier.save(target)
    assert not drafts(target.parent)


def test_killed_export_leaves_only_whole_versions(run, model, classifier, tmp_path):
    folder = tmp_path / "serving"
    before = contents(classifier.export(folder))
    change = random.Random(0).randrange(3, 9)
    assert run("export", model, folder, watch=str(folder), change=change)["status"] == KILLED
    assert [path.name for path in folder.glob("[!.]*")] == ["1"]
    assert drafts(folder)
    assert tf.saved_model.contains_saved_model(str(classifier.export(folder)))
    assert (contents(folder / "1"), drafts(folder)) == (before, [])


def test_killed_training_resumes_from_its_backup(run, data, bert, model, cache):
    command = [
        "train",
        data,
        "--backbone",
        bert,
        "--head",
        "softmax",
        "--steps",
        48,
        "--out",
        model,
    ]
    command += ["--set", "patience=12"]
    before, draw = contents(model), random.Random(0)
    for _ in range(2):
        assert run(*command, watch="backups", change=draw.randrange(14, 24))["status"] == KILLED
        assert contents(model) == before
    assert "training backup" in [entry.content for entry in list_cache()]
    result = run(*command)
    assert "Resuming an interrupted training" in result["stderr"]
    assert (output(result)["computed"], output(result)["training"]["steps"]) == (0, 48)
    assert output(result)["validation"]["accuracy"] > 0.7
    assert not list(cache.rglob("*.npz"))


def test_ctrl_c_exits_cleanly(run, data, bert, cache):
    result = run("extract", data, "--backbone", bert, watch="/mean", change=5, signal=signal.SIGINT)
    assert (result["status"], drafts(cache)) == (130, [])
    assert "interrupted" in result["stderr"]
    assert "Traceback" not in result["stderr"]


def test_a_full_disk_is_named_and_changes_nothing(run, data, bert, model, cache, tmp_path):
    (tmp_path / "out.csv").write_text("old")
    before = contents(tmp_path)
    for command in [
        ["extract", data, "--backbone", bert],
        ["train", data, "--backbone", bert, "--head", "ngrams", "--out", model],
        ["predict", model, data, "--out", tmp_path / "out.csv"],
    ]:
        result = run(*command, file_size=2000)
        assert result["status"] == 2, result["stderr"]
        assert "Make room" in result["stderr"]
        assert before.items() <= contents(tmp_path).items()
        assert not drafts(tmp_path)


def test_two_processes_share_a_cache_offline(processes, data, minilm):
    command = ["extract", data, "--backbone", minilm.name, "--max-length", 6]
    assert [output(result)["rows"] for result in processes(*[{"command": command}] * 2)] == [
        120,
        120,
    ]
    assert ct.extract(data, backbone=minilm.name, max_length=6).report.computed == 0


def test_the_cache_is_listed_and_freed(cnntrans, bert, cache, tmp_path, monkeypatch):
    monkeypatch.setenv("CNNTRANS_WEIGHTS", str(tmp_path / "weights"))
    other = shutil.copytree(bert, tmp_path / "other")
    with (other / "vocab.txt").open("a") as stream:
        stream.write("extra\n")
    for backbone, length in [(bert, 8), (bert, 9), (other, 8)]:
        ct.extract(["a", "b"], backbone=backbone, max_length=length, precision="float32")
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
    assert [path.name for path in cache.rglob("*") if path.is_file()] == ["mine.txt"]
