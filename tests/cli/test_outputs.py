"""No output destroys an input, a model or a user's work."""

import shutil

import pytest

import cnntrans_tf as ct


@pytest.fixture
def model(light_model, tmp_path):
    return shutil.copytree(light_model, tmp_path / "model")


@pytest.fixture
def refusal(cnntrans, tmp_path):
    """Runs a command that must fail before it changes or adds any file."""

    def files():
        return {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    def run(*command):
        before = files()
        error = cnntrans(*command, status=2)["error"]
        assert files() == before
        return error

    return run


@pytest.mark.parametrize("command", ["predict", "suggest"])
def test_a_file_is_replaced_only_until_it_is_edited(command, cnntrans, refusal, model, file):
    pool = file("text\nmy new saw\nan old pear\n")
    out = pool.with_name("round1.csv")
    command = [command, model, pool, "--out", out]
    for _ in range(2):
        cnntrans(*command)
    written = out.read_text()
    out.write_text(f"{written}my own row\n")
    assert "--overwrite" in refusal(*command)
    cnntrans(*command, "--overwrite")
    assert out.read_text() == written


@pytest.mark.parametrize("command", ["predict", "suggest"])
def test_inputs_and_models_are_never_replaced(command, refusal, model, data, tmp_path):
    (tmp_path / "link.csv").symlink_to(data)
    (tmp_path / "same.csv").hardlink_to(data)
    for name in ("data.csv", "link.csv", "same.csv", "model/../data.csv"):
        assert "the input" in refusal(command, model, data, "--out", tmp_path / name, "--overwrite")
    out = model / "model.json"
    assert "part of the model" in refusal(command, model, data, "--out", out, "--overwrite")


def test_a_report_spares_the_suspects_that_are_its_input(refusal, model, data, bert, tmp_path):
    suspects = shutil.copy(data, tmp_path / "q-suspects.csv")
    report = ["--report", tmp_path / "q.html", "--overwrite"]
    train = ["train", data, "--backbone", bert, "--out", tmp_path / "new", *report]
    assert "the input" in refusal(*train[:2], suspects, *train[2:])
    assert "the input" in refusal(*train, "--test", suspects)
    assert "the input" in refusal("evaluate", model, suspects, *report)
    assert "--overwrite" in refusal(*train[:-1])


@pytest.mark.slow
def test_the_same_report_twice(cnntrans, data, bert, tmp_path):
    options = ["--backbone", bert, "--head", "ngrams", "--report", tmp_path / "q.html"]
    for _ in range(2):
        assert cnntrans("train", data, "--out", tmp_path / "new", *options)["report"]


def test_python_refuses_the_same(model, data, file, bert, cache):
    classifier, mine = ct.TextClassifier.load(model), file("mine", "mine.html")
    table = file("mine", "mine.csv")
    for message, call in [
        ("the input", lambda: classifier.predict_file(data, data, overwrite=True)),
        ("the input", lambda: classifier.suggest(data, out=data, overwrite=True)),
        ("overwrite=True", lambda: classifier.predict_file(data, table)),
        ("overwrite=True", lambda: classifier.evaluate(data, report=mine)),
        ("overwrite=True", lambda: classifier.explain(["a"], report=mine)),
        ("overwrite=True", lambda: ct.TextClassifier(backbone=bert).fit(data, report=mine)),
    ]:
        with pytest.raises(ct.InputError, match=message):
            call()
    assert (mine.read_text(), table.read_text(), cache.exists()) == ("mine", "mine", False)
    assert classifier.predict_file(data, table, overwrite=True) == 120
