import json
import os
import shutil

import numpy as np
import pytest

import cnntrans_tf as ct

import tiny_bert


def edit(model, **changes):
    content = json.loads((model / "model.json").read_text())
    (model / "model.json").write_text(json.dumps({**content, **changes}))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (shutil.rmtree, "does not exist"),
        (lambda model: (model / "model.json").unlink(), "has no model.json"),
        (lambda model: (model / "model.json").write_text("{"), "damaged: model.json"),
        (lambda model: (model / "model.json").write_text("[]"), "damaged: model.json"),
        (lambda model: (model / "head.keras").unlink(), "head.keras is missing"),
        (lambda model: (model / "head.keras").write_text("x"), "checksum"),
        (lambda model: edit(model, classes="abc"), "damaged: model.json"),
        (lambda model: edit(model, training={"recipe": {"x": 1}}), "damaged: model.json"),
        (lambda model: edit(model, classes=["a", "b"]), "there are 2 classes"),
        (lambda model: edit(model, format_version=99), "newer than this release"),
    ],
)
def test_damaged_model_folders(model, damage, message):
    damage(model)
    with pytest.raises(ct.InputError, match=message):
        ct.TextClassifier.load(model)


@pytest.mark.slow
def test_a_moved_backbone_is_accepted_and_a_changed_one_is_not(model, classifier, tmp_path):
    moved = ct.TextClassifier.load(model, backbone=tiny_bert.write(tmp_path / "moved"))
    np.testing.assert_allclose(moved.predict_proba(["a"]), classifier.predict_proba(["a"]), 1e-5)
    with pytest.raises(ct.InputError, match="trained on other weights"):
        ct.TextClassifier.load(model, backbone=tiny_bert.write(tmp_path / "other", seed=1))


def test_a_model_works_at_another_precision(model, classifier, corpus):
    rough = ct.TextClassifier.load(model, precision="bfloat16").predict_proba(corpus[0])
    assert 0 < np.abs(rough - classifier.predict_proba(corpus[0])).mean() < 0.02


@pytest.mark.parametrize("failing_rename", [1, 2, 3, 4])
def test_a_failed_save_leaves_the_model_as_it_was(model, classifier, monkeypatch, failing_rename):
    before = {path: path.read_bytes() for path in model.iterdir()}
    replace, calls = os.replace, []

    def fail_once(source, target):
        calls.append(target)
        if len(calls) == failing_rename:
            raise OSError("No space left on device")
        replace(source, target)

    monkeypatch.setattr(os, "replace", fail_once)
    with pytest.raises(OSError, match="No space"):
        classifier.save(model)
    assert {path: path.read_bytes() for path in model.iterdir()} == before
    assert [path.name for path in model.parent.iterdir()] == ["model"]


def test_saving_keeps_the_users_files(model, classifier, tmp_path):
    (model / "notes").mkdir()
    (model / "notes" / "a.txt").write_text("mine")
    classifier.save(model)
    assert (model / "notes" / "a.txt").read_text() == "mine"
    (model / "notes" / "model.json").write_text('{"format": "layers-model"}')
    with pytest.raises(ct.InputError, match="is not a model folder"):
        classifier.save(model / "notes")
