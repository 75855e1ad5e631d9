"""Real processes are killed, interrupted and starved of disk. None of them has a network."""

import random
import shutil
import signal

import numpy as np
import pytest
import tensorflow as tf

import cnntrans_tf as ct
from cnntrans_tf.model.folder import read_model
from cnntrans_tf.records import list_cache, shards
from cnntrans_tf.storage.hashing import file_digest

from helpers import output

pytestmark = pytest.mark.slow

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
    draw, command = (random.Random(0), ["extract", data, "--backbone", bert, "--layers", 1])
    for _ in range(3):
        before = {name: h for name, h in contents(cache).items() if name.suffix == ".tfrecord"}
        fault = {"change": draw.randrange(10, 50), "delay": draw.choice([0, 0.001])}
        assert run(*command, watch=str(cache), **fault)["status"] == KILLED
        assert before.items() <= contents(cache).items()
        assert all(map(shards.is_intact, cache.rglob("*.tfrecord")))
    assert 0 < output(run(*command))["computed"] < 120
    again = ct.extract(*corpus, backbone=bert, layers=1)
    assert again.report.computed == 0
    np.testing.assert_allclose(again.to_numpy(), features.to_numpy()[:, :1], atol=2e-3)


def test_killed_saving_leaves_the_old_model_or_the_new(run, model, classifier, tmp_path):
    target = tmp_path / "out" / "model"
    new = tmp_path / "new"
    ct.TextClassifier.load(model).set_params(min_confidence=0.5).save(new)
    shutil.copytree(model, target)
    changes = run("save", new, target, watch=str(target.parent))["stderr"].count("<change>")
    found = set()
    for change in [
        *random.Random(0).sample(range(1, changes - 5), 5),
        *range(changes - 5, changes),
    ]:
        shutil.rmtree(target.parent)
        shutil.copytree(model, target)
        (target / "notes.txt").write_text("mine")
        assert run("save", new, target, watch=str(target.parent), change=change)["status"] == KILLED
        found.add(read_model(target).manifest.decision.min_confidence)  # It verifies checksums.
        classifier.save(target)
        assert (target / "notes.txt").read_text() == "mine"
        assert list(target.parent.iterdir()) == [target]
    assert found == {0, 0.5}


def test_killed_export_leaves_only_whole_versions(run, light_model, tmp_path):
    classifier = ct.TextClassifier.load(light_model)
    folder = tmp_path / "serving"
    before = contents(classifier.export(folder))
    change = random.Random(0).randrange(3, 9)
    assert run("export", light_model, folder, watch=str(folder), change=change)["status"] == KILLED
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
    command += ["--set", "patience=12", "--layers", 1]
    before, draw = contents(model), random.Random(0)
    for _ in range(2):
        assert run(*command, watch="backups", change=draw.randrange(14, 24))["status"] == KILLED
        assert contents(model) == before
    assert "training backup" in [entry.content for entry in list_cache()]
    result = run(*command)
    assert "Resuming an interrupted training" in result["stderr"]
    assert (output(result)["computed"], output(result)["training"]["steps"]) == (0, 48)
    assert output(result)["validation"]["accuracy"] > 0.6
    assert not list(cache.rglob("*.npz"))


def test_ctrl_c_exits_cleanly(run, data, bert, cache):
    result = run(
        "extract",
        data,
        "--backbone",
        bert,
        "--layers",
        1,
        watch="/mean",
        change=5,
        signal=signal.SIGINT,
    )
    assert (result["status"], drafts(cache)) == (130, [])
    assert "interrupted" in result["stderr"]
    assert "Traceback" not in result["stderr"]


def test_a_full_disk_is_named_and_changes_nothing(run, data, bert, model, cache, tmp_path):
    (tmp_path / "out.csv").write_text("old")
    before = contents(tmp_path)
    for command in [
        ["extract", data, "--backbone", bert, "--layers", 1],
        ["train", data, "--backbone", bert, "--head", "ngrams", "--out", model],
        ["predict", model, data, "--out", tmp_path / "out.csv", "--overwrite"],
    ]:
        result = run(*command, file_size=2000)
        assert result["status"] == 2, result["stderr"]
        assert "Make room" in result["stderr"]
        assert before.items() <= contents(tmp_path).items()
        assert not drafts(tmp_path)


def test_two_processes_share_a_cache_offline(processes, data, minilm):
    command = ["extract", data, "--backbone", minilm.name, "--layers", 1]
    assert [output(result)["rows"] for result in processes(*[{"command": command}] * 2)] == [
        120,
        120,
    ]
    assert ct.extract(data, backbone=minilm.name, layers=1).report.computed == 0
