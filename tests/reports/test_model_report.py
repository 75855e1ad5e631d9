"""The model's report, as a browser sees it."""

import csv
import html.parser
import shutil
import subprocess

import numpy as np
import pytest

from cnntrans_tf.reports.diagnosis import confusion
from cnntrans_tf.tasks.single_label import SINGLE_LABEL

import tiny_bert

HOSTILE = '"><script>document.title="run"</script><img src=x onerror=alert(1)> {{ 7*7 }}'


class Page(html.parser.HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.texts.append(data)


def rendered(path, profile):
    """The document after Chromium has run it, or the file itself where there is no Chromium."""
    browser = shutil.which("chromium") or shutil.which("google-chrome")
    if not browser:
        return Page(path.read_text(encoding="utf-8"))
    flags = "headless no-sandbox disable-gpu disable-quic no-first-run disable-sync dump-dom"
    flags += " disable-background-networking disable-component-update"
    command = [browser, *(f"--{flag}" for flag in flags.split()), f"--user-data-dir={profile}"]
    return Page(
        subprocess.run([*command, path.as_uri()], capture_output=True, text=True, check=True).stdout
    )


def test_the_report_finds_wrong_labels_and_keeps_text_as_text(cnntrans, write_csv, bert, tmp_path):
    texts, labels = tiny_bert.rows(150)
    labels = [HOSTILE if label == "NA" else label for label in labels]
    changed = [3, 60, 140]
    for row in changed:
        labels[row] = labels[(row + 60) % 150]
    texts[3] += " <b>"
    texts[60] = f"={texts[60]}"
    data, page = write_csv("data.csv", text=texts, label=labels), tmp_path / "page.html"
    result = cnntrans(
        "train", data, "--out", tmp_path / "model", "--backbone", bert, "--report", page
    )
    with (tmp_path / "page-suspects.csv").open() as stream:
        suspects = list(csv.DictReader(stream))
    assert sorted(int(row["line"]) - 2 for row in suspects[:3]) == changed
    assert {row["text"] for row in suspects[:3]} == {texts[3], f"'{texts[60]}", texts[140]}

    seen = rendered(page, tmp_path / "profile")
    assert not {"script", "b", "link"} & {tag for tag, _ in seen.tags}
    assert [tag["src"][:19] for name, tag in seen.tags if name == "img"] == [
        "data:image/svg+xml;"
    ] * 3
    assert {HOSTILE, texts[3], f"{result['validation']['accuracy']:.1%}", "TF-IDF"} <= set(
        seen.texts
    )
    assert f"{HOSTILE} → Fruit: 1" in [tag.get("title") for _, tag in seen.tags]


def test_evaluate_reports_and_writes_no_features(cnntrans, model, write_csv, cache, tmp_path):
    texts, labels = tiny_bert.rows(45, seed=3)
    data = write_csv("new.csv", text=texts, label=["new class", *labels[1:]])
    score = cnntrans("evaluate", model, data, "--report", tmp_path / "page.html")
    text = "".join(Page((tmp_path / "page.html").read_text(encoding="utf-8")).texts)
    assert score["rows_also_in_training"] == 45 - score["unseen"]["rows"] > 0
    assert f"This model{score['unseen']['accuracy']:.1%}" in text
    largest = max(each["rows"] for each in score["unseen"]["per_class"].values())
    assert f"Largest class{largest / score['unseen']['rows']:.1%}" in text
    assert "1 row(s) have a label that training never saw" in text
    assert not cache.exists()
    assert "ends in .html" in cnntrans("evaluate", model, data, "--report", data, status=2)["error"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "options", [["--steps", 12], ["--steps", 12, "--set", "validation_fraction=0"]]
)
def test_a_trained_heads_suspects_cover_every_row(options, cnntrans, data, bert, tmp_path):
    page = tmp_path / "page.html"
    cnntrans(
        "train",
        data,
        "--out",
        tmp_path / "m",
        "--backbone",
        bert,
        "--head",
        "softmax",
        "--report",
        page,
        *options,
    )
    assert "of 120 labels" in page.read_text(encoding="utf-8")


def test_confused_classes_become_neighbours():
    truth = np.repeat(np.arange(120), 3)
    chosen = np.where((np.arange(360) % 3 == 0) & (truth < 100), (truth + 50) % 100, truth)
    matrix = confusion(SINGLE_LABEL.agreement(truth, chosen, 120), range(120))
    order = [int(name) for name in matrix.classes]
    assert (sorted(order), matrix.hidden) == ([*range(12), *range(50, 62)], 96)
    assert {abs(order.index(n) - order.index(n + 50)) for n in range(12)} == {1}
    assert np.trace(matrix.counts) == 48
