import dataclasses
import importlib
import json
import re
import sys

import numpy as np
import pytest

import cnntrans_tf as ct
from cnntrans_tf.catalogue import find_head, import_heads, registry
from cnntrans_tf.comparison import cross_validate, judge
from cnntrans_tf.comparison.api import ComparisonConfig, _contenders
from cnntrans_tf.comparison.contenders import HeadContender
from cnntrans_tf.comparison.cross_validation import Run, RunStore
from cnntrans_tf.reports import write_comparison_page
from cnntrans_tf.storage.outputs import OutputFile

import tiny_bert


@dataclasses.dataclass
class Centroids:
    """Nearest centroid on one layer, with noise that stands for the luck of training."""

    layer: int
    noise: float = 0.1
    calls: list = dataclasses.field(default_factory=list)

    def identity(self, spec):
        return f"{self.layer} {self.noise}"

    def run(self, train, test, seed):
        self.calls.append((train.rows.tolist(), test.rows.tolist()))
        x = train.to_numpy()[:, self.layer]
        centres = np.stack([x[train.labels == c].mean(0) for c in range(train.spec.num_classes)])
        random = np.random.default_rng([seed, self.layer, int(self.noise * 1e6)])
        centres += self.noise * random.normal(size=centres.shape)
        distances = np.square(test.to_numpy()[:, self.layer, None] - centres).sum(-1)
        return Run(distances.argmin(1), centres.size, 1.0)


def layers_of_quality(gaps, seed, rows=300):
    """Two classes, which lie `gaps[i]` apart on each axis of the layer i."""
    labels = np.arange(rows) % 2
    noise = np.random.default_rng(seed).normal(size=(rows, len(gaps), 4))
    values = noise + labels[:, None, None] * np.array(gaps)[:, None]
    return ct.Features.from_arrays({"cls": values}, labels)


def outcome(features, seeds=5, folder=None, folds=5, **contenders):
    contenders = contenders or {"a": Centroids(0), "b": Centroids(1)}
    return cross_validate(features, contenders, folds, range(seeds), RunStore(folder))


@pytest.mark.slow
@pytest.mark.parametrize("other", [Centroids(1), Centroids(0, 0.100001)], ids=["rows", "seeds"])
def test_equally_good_heads_seldom_get_a_winner(other):
    """They differ by the luck of the sample (another layer) or of training (other noise)."""
    outcomes = (
        outcome(layers_of_quality([0.6, 0.6], seed), folds=3, a=Centroids(0), b=other)
        for seed in range(60)
    )
    results = [judge({"data": one}) for one in outcomes]
    assert np.mean([result.winner is not None for result in results]) <= 0.10
    if other.layer == 1:
        # ASO alone would be fooled, which is why a verdict also needs the interval over rows.
        assert np.mean([result.pairs[0]["eps_min"] < 0.2 for result in results]) > 0.3


def test_a_better_head_wins():
    result = judge({"data": outcome(layers_of_quality([0.2, 1.2], 0))})
    assert (result.winner, result.verdict) == ("b", "b is the winner: it beats a.")
    assert result.aso == {"b": {"b": None, "a": 0}, "a": {"b": 1, "a": None}}


def test_no_clear_winner_and_too_few_seeds():
    features = layers_of_quality([1.2, 0.1], 0)
    heads = {"a": Centroids(0), "twin": Centroids(0), "weak": Centroids(1)}
    assert judge({"data": outcome(features, **heads)}).verdict == (
        "No clear winner: a has the highest mean accuracy, but its lead over twin could be "
        "chance. It does beat weak."
    )
    result = judge({"data": outcome(features, seeds=4)})
    assert (result.winner, result.pairs[0]["winner"]) == (None, None)
    assert "at least 5 runs" in result.verdict


def test_a_score_is_one_seeds_mean_over_folds_that_all_heads_share():
    features, a, b = layers_of_quality([0.6, 0.6], 0), Centroids(0), Centroids(1)
    result = judge({"data": outcome(features, seeds=2, folds=3, a=a, b=b)})
    assert a.calls == b.calls
    assert a.calls[:3] != a.calls[3:]
    expected = []
    for place, (train, test) in enumerate(b.calls):
        assert not set(train) & set(test)
        run = Centroids(0).run(features.take(train), features.take(test), place // 3)
        expected.append(np.mean(run.predictions == features.labels[test]))
    by_seed = np.reshape(expected, (2, 3)).mean(1)
    assert result.scores["a"] == pytest.approx(by_seed)
    spread = {"mean": by_seed.mean(), "std": abs(by_seed[0] - by_seed[1]) / 2**0.5}
    assert result.heads["a"]["accuracy"] == pytest.approx(spread)


def test_pooling():
    sets = {"x": layers_of_quality([0.1, 0.7], 0), "y": layers_of_quality([0.9, 1.6], 1, 100)}
    result = judge({name: outcome(features) for name, features in sets.items()})
    assert result.scores["b"] == result.datasets["x"].scores["b"] + result.datasets["y"].scores["b"]
    differences = [part.pairs[0]["difference"] for part in result.datasets.values()]
    assert result.pairs[0]["difference"] == pytest.approx(np.mean(differences))
    assert result.winner == "b"


def test_runs_are_reused_only_if_nothing_changed(tmp_path):
    features = layers_of_quality([0.6, 0.6], 0)
    first = outcome(features, 2, tmp_path)
    damaged, missing, *_ = tmp_path.iterdir()
    damaged.write_text("{")
    missing.unlink()
    again = outcome(features, 2, tmp_path)
    assert (first.reused, again.reused) == (0, 18)
    assert judge({"data": again}).scores == judge({"data": first}).scores
    assert outcome(features, 3, tmp_path).reused == 20
    assert outcome(features, 2, tmp_path, a=Centroids(0), b=Centroids(1, 0.2)).reused == 10
    assert outcome(features, 2, tmp_path, folds=4).reused == 0
    assert outcome(layers_of_quality([0.6, 0.6], 1), 2, tmp_path).reused == 0
    labels = features.labels.copy()
    labels[0] = 1
    assert outcome(dataclasses.replace(features, labels=labels), 2, tmp_path).reused == 0


HEAD = """
import keras
import cnntrans_tf as ct

@ct.register_head("edited")
def build(spec):
    layers = [keras.layers.Flatten(), keras.layers.Dense(spec.num_classes, "softmax")]
    return keras.Sequential([keras.Input(spec.shape), *layers])
"""


@pytest.mark.slow
def test_a_heads_identity_follows_its_settings_and_code(tmp_path, monkeypatch):
    monkeypatch.setattr(registry, "_entries", dict(registry._entries))

    def identity(name, **options):
        entry = find_head(name)
        return HeadContender(entry, entry.recipe("default", options)).identity(
            ct.FeatureSpec(2, 8, 2)
        )

    for name in ct.catalogue.head_names():
        assert identity(name) == identity(name) != identity(name, epochs=1)
    assert identity("cnn-cls") != identity("cnn-cls", cnn_dropout=0.05)
    (tmp_path / "edited_head.py").write_text(HEAD)
    import_heads(str(tmp_path / "edited_head.py"))
    before = identity("edited")
    (tmp_path / "edited_head.py").write_text(HEAD + "\nA_CONSTANT = 2\n")
    importlib.reload(sys.modules["edited_head"])
    assert identity("edited") != before


@pytest.mark.slow
def test_the_command(cnntrans, data, bert, tmp_path):
    arguments = ["compare", data, "--backbone", bert, "--out", tmp_path / "out", "--folds", 2]
    arguments += ["--heads", "softmax,ngrams", "--steps", 24, "--set", "softmax.steps=12"]
    arguments += ["--set", "validation_fraction=0"]
    result = cnntrans(*arguments, "--seeds", 1)
    assert "No verdict" in cnntrans.stderr
    assert result["heads"]["softmax"]["parameters"] == 33 * 3
    recipes = result["protocol"]["recipes"]
    assert (recipes["softmax"]["steps"], recipes["ngrams"]["steps"]) == (12, 24)
    more = cnntrans(*arguments, "--seeds", 2)
    assert more["protocol"]["reused_runs"] == 4
    assert more["scores"]["softmax"][:1] == result["scores"]["softmax"]
    assert json.loads((tmp_path / "out/comparison.json").read_text())["aso"] == more["aso"]
    assert "No verdict" in (tmp_path / "out/report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"heads": "softmax,bert"}, "Unknown head 'bert'"),
        ({"heads": ["softmax", "softmax"]}, "once"),
        ({"folds": 41}, r"the class .* has (\d+). Use \1 folds"),
        ({"folds": 1}, "at least 2 folds"),
        ({"seeds": 0}, "seeds must be 1 or more"),
        ({"heads": "softmax", "options": {"kim-cnn.steps": 1}}, "not among"),
        ({"options": {"kernel_size": 3}}, "Cannot build the head 'softmax'"),
    ],
)
def test_mistakes_are_found_before_extraction(corpus, bert, cache, options, message):
    with pytest.raises(ct.InputError, match=message):
        ct.compare(*corpus, backbone=bert, **options)
    assert not cache.exists()


@pytest.mark.slow
def test_the_page_is_self_contained_and_names_stay_text(tmp_path):
    name = '<script>alert("$x^$")</script>'
    one = outcome(layers_of_quality([0.2, 1.2], 0), **{name: Centroids(0), "b": Centroids(1)})
    write_comparison_page(judge({name: one, "other": one}), OutputFile(tmp_path / "page.html"))
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert "<script" not in page
    assert "&lt;script&gt;" in page
    sources = re.findall(r'(?:src|href)="([^"]*)"', page)
    assert len(sources) == 6
    assert all(source.startswith("data:image/svg+xml") for source in sources)


@pytest.mark.slow
def test_backbones_against_each_other_with_several_labels(corpus, bert, tmp_path):
    texts = [f"{a} {b}" for a, b in zip(corpus[0], reversed(corpus[0]), strict=True)]
    labels = [sorted({a, b}) for a, b in zip(corpus[1], reversed(corpus[1]), strict=True)]
    backbones = [tiny_bert.write_blind(tmp_path / "blind"), bert]
    options = {"backbones": backbones, "folds": 2, "seeds": 1, "out": tmp_path / "out"}
    result = ct.compare(texts, labels, **options)
    (seeing,), (blind,) = result.scores[f"auto on {bert.name}"], result.scores["auto on blind"]
    assert seeing > blind + 0.2
    assert f"{backbones[0]} and {bert}" in (tmp_path / "out" / "report.html").read_text("utf-8")
    again = ct.compare(texts, labels, **options)
    assert (again.protocol["reused_runs"], again.scores) == (4, result.scores)


def test_the_default_line_up_has_the_default_head_where_its_recipe_applies():
    def line_up(**settings):
        return list(_contenders(ComparisonConfig(**settings), None))

    assert line_up()[:2] == line_up(options={"softmax.epochs": 1})[:2] == ["auto", "softmax"]
    assert "auto" not in line_up(recipe="paper") + line_up(options={"steps": 1})
