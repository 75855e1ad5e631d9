"""Leaving off-topic texts unanswered."""

import numpy as np
import openpyxl
import pytest
import sklearn.base
from scipy.spatial.distance import mahalanobis

import cnntrans_tf as ct
from cnntrans_tf.tasks.decision import REASONS
from cnntrans_tf.training.scope import Spread

import tiny_bert
from helpers import FIXTURES, Server, run_onnx, serve

TEXTS, LABELS = tiny_bert.rows(300)
NEW = tiny_bert.rows(300, seed=5)[0]
STRANGE = ["? ! ? ! . , " * (n + 1) for n in range(12)]
MIXED = [*NEW[:30], *STRANGE[:3], "", " "]


@pytest.fixture(scope="module")
def careful(settings_for_bert):
    return ct.TextClassifier("kernel", out_of_scope=0.1, **settings_for_bert).fit(TEXTS, LABELS)


def test_the_distances_are_mahalanobiss():
    random = np.random.default_rng(0)
    classes = np.arange(90) % 3
    x = random.normal(size=(90, 5)) + random.normal(size=(3, 5))[classes]
    members = np.eye(3)[classes]
    spread = Spread.of(x.T @ x, members.T @ x, members.sum(axis=0))
    centres = members.T @ x / 30
    within = np.cov((x - centres[classes]).T, bias=True)
    ridge = 0.3 * np.diag(within).mean() * np.eye(5)
    row = random.normal(size=5)
    nearest = min(mahalanobis(row, each, np.linalg.inv(within + ridge)) for each in centres)
    overall = mahalanobis(row, x.mean(axis=0), np.linalg.inv(np.cov(x.T, bias=True) + ridge))
    signs = spread.signs(row[None], np.array([[0.5, 0.25, 0.25]]))
    expected = [np.log(nearest**2), (nearest / overall) ** 2, -2 / 3 * np.log(2)]
    np.testing.assert_allclose(np.ravel(signs), expected, rtol=1e-4)


def test_it_gives_up_its_share_of_new_texts_and_catches_strangers(careful):
    assert np.mean(careful.predict(NEW) == "") == pytest.approx(0.1, abs=0.06)
    assert set(careful.predict(STRANGE)) == {""}
    assert careful.scores_["validation"]["answered"]["share"] == pytest.approx(0.9, abs=0.01)


@pytest.mark.slow
def test_predict_both_exports_and_the_server_give_the_same_reasons(careful, cnntrans, tmp_path):
    careful.save(tmp_path / "model")
    floor = float(np.median(careful.predict_proba(NEW).max(axis=1)))
    unsure = ct.TextClassifier.load(tmp_path / "model").set_params(min_confidence=floor)
    inputs = [part for text in MIXED for part in ("--input", text)]
    rows = cnntrans("predict", tmp_path / "model", *inputs, "--min-confidence", floor)[
        "predictions"
    ]
    labels = [row["prediction"] or "" for row in rows]
    reasons = [row["reason"] or "" for row in rows]
    assert reasons[-5:] == ["out of scope"] * 3 + ["empty text"] * 2
    assert set(reasons) == set(REASONS)
    assert [bool(label) for label in labels] == [not reason for reason in reasons]
    assert unsure.predict(MIXED).tolist() == labels

    served = serve(unsure.export(tmp_path / "savedmodel"), MIXED)
    assert [each.decode() for each in served["reason"]] == reasons
    assert [each.decode() for each in served["label"]] == labels
    version = unsure.export(tmp_path / "onnx", format="onnx")
    outputs = run_onnx(version, MIXED)
    assert [REASONS[number] for number in outputs["reason"]] == reasons
    assert ["".join(unsure.classes_[row]) for row in outputs["chosen"]] == labels
    with Server(version) as server:
        _, answer = server.ask(server.predict, {"inputs": MIXED})
    assert (answer["outputs"]["reason"], answer["outputs"]["label"]) == (reasons, labels)


@pytest.mark.slow
def test_the_student_has_a_scope_of_its_own(careful, tmp_path, monkeypatch):
    monkeypatch.setattr("cnntrans_tf.distillation.student._MIN_STEPS", 40)
    monkeypatch.setattr("cnntrans_tf.distillation.augmentation._MAX_COPIES", 1)
    student = careful.distill([*TEXTS, *STRANGE[3:]])
    labels = student.predict(MIXED).tolist()
    assert labels[-5:] == [""] * 5
    assert labels.count("") < 15
    assert [
        label or ""
        for label in ct.Predictor(student.export(tmp_path, format="onnx")).predict(MIXED)
    ] == labels


def test_off_topic_rows_do_at_least_as_well_as_a_class_of_them(cnntrans, write_csv, bert, tmp_path):
    train = write_csv("a.csv", text=[*TEXTS, *STRANGE[::2]], label=[*LABELS, *["other"] * 6])
    texts, labels = tiny_bert.rows(60, seed=9)
    others = ["0 1 2 3 " * n for n in range(1, 7)]
    test = write_csv("b.csv", text=texts + others, label=[*labels, *["other"] * 6])
    command = ["train", train, "--test", test, "--backbone", bert, "--head", "kernel"]
    plain = ct.TextClassifier("kernel", bert).fit(train, test_data=test).scores_["test"]
    result = cnntrans(*command, "--out", tmp_path / "model", "--unknown-label", "other")
    assert result["test"]["accuracy"] >= plain["accuracy"]
    assert result["test"]["off_topic"]["rows"] == 6
    assert cnntrans("evaluate", tmp_path / "model", test)["accuracy"] == result["test"]["accuracy"]
    (row,) = cnntrans("predict", tmp_path / "model", "--input", STRANGE[2])["predictions"]
    assert (row["prediction"], row["reason"]) == (None, "out of scope")


def test_off_topic_rows_in_the_validation_file_alone_set_the_limit(settings_for_bert, caplog):
    texts, labels = tiny_bert.rows(100, seed=9)
    held = texts + STRANGE, [*labels, *["other"] * 12]
    classifier = ct.TextClassifier("kernel", unknown_label="other", **settings_for_bert)
    scores = classifier.fit(TEXTS, LABELS, validation_data=held).scores_["validation"]
    assert scores["off_topic"]["caught"] == 1
    assert scores["off_topic"]["given_up"] < 0.05
    assert "never saw" not in caplog.text
    assert classifier.fit(TEXTS, LABELS).decision_.out_of_scope == 0.05
    assert "No training or validation row has the label 'other'" in caplog.text


def test_the_share_can_be_set_after_training(careful, cnntrans, light_model, bert):
    (row,) = cnntrans("predict", light_model, "--input", STRANGE[5], "--out-of-scope", 0.1)[
        "predictions"
    ]
    assert row["reason"] == "out of scope"
    older = ["predict", FIXTURES / "model-v2", "--backbone", bert, "--input", "a"]
    assert "no record" in cnntrans(*older, "--out-of-scope", 0.1, status=2)["error"]
    with pytest.raises(ct.InputError, match="needs 20 labelled rows"):
        sklearn.base.clone(careful).fit(*tiny_bert.rows(12))


def test_three_models_fill_one_sheet(cnntrans, light_model, tmp_path):
    book = openpyxl.Workbook()
    for row in [("id", "code", "price", "text"), (7, "007", 1.1, TEXTS[0]), (8, "12", 2.5, " ")]:
        book.active.append(row)
    book.active["C2"].number_format = "0.00"
    book.save(tmp_path / "0.xlsx")
    for number, name in enumerate("abc"):
        files = tmp_path / f"{number}.xlsx", "--out", tmp_path / f"{number + 1}.xlsx"
        cnntrans("predict", light_model, *files, "--prediction-column", name)
    sheet = openpyxl.load_workbook(tmp_path / "3.xlsx").active
    header, first, empty = sheet.iter_rows(values_only=True)
    assert header[4:] == ("a", "a_confidence", "b", "b_confidence", "c", "c_confidence")
    assert first[:5] == (7, "007", 1.1, TEXTS[0], LABELS[0])
    assert first[5] == first[9] > 0.5
    assert sheet["C2"].number_format == "0.00"
    assert empty == (8, "12", 2.5, " ", *[None] * 6)


def test_plain_numbers_of_a_csv_are_numbers_in_a_workbook(
    cnntrans, light_model, write_csv, tmp_path
):
    cells = ["12", "-0.50", "007", "1E5", "1234567890123456789", "=1+1"]
    path = write_csv("a.csv", text=TEXTS[:6], n=cells)
    cnntrans("predict", light_model, path, "--out", tmp_path / "a.xlsx")
    column = openpyxl.load_workbook(tmp_path / "a.xlsx").active["B"][1:]
    assert [cell.value for cell in column] == [12, -0.5, *cells[2:]]
    assert column[-1].data_type == "s"
