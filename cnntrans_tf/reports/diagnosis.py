"""What the model's report shows, as plain values."""

import dataclasses
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform

from cnntrans_tf import metrics
from cnntrans_tf.data import Examples
from cnntrans_tf.data.labels import encode_labels, required_labels
from cnntrans_tf.data.table import Table
from cnntrans_tf.data.writing import save_table
from cnntrans_tf.metrics.calibration import reliability
from cnntrans_tf.metrics.decision import Decision, value
from cnntrans_tf.metrics.scores import confidences
from cnntrans_tf.reports import baselines
from cnntrans_tf.reports.pages import write_model_page
from cnntrans_tf.reports.targets import suspects_path
from cnntrans_tf.saving.manifest import Manifest

LAYER_ROWS = 1500
_MATRIX_CLASSES = 100
_RESAMPLES = 200
_SUSPECT_FIELDS = ["line", "label", "prediction", "label_probability", "text"]


@dataclasses.dataclass(frozen=True)
class Predicted:
    """Labelled rows with probabilities from a model that was not trained on them."""

    rows: Examples
    probabilities: np.ndarray


@dataclasses.dataclass(frozen=True)
class Evidence:
    """`scored` gives the scores, and `searched` the suspects.

    `others` are training rows that are not among the scored. Without them, the baselines are
    cross-validated. `stacks` has `cls` and `mean` side by side, for the rows in `sample`.
    """

    scored: Predicted
    searched: Predicted
    others: Examples | None
    sample: Examples
    stacks: np.ndarray


def write_report(
    path: Path, evidence: Evidence, manifest: Manifest, decision: Decision, method: str
) -> None:
    """Writes the page, and beside it every row whose label the model disputes."""
    classes, members = manifest.classes, manifest.training.get("members")
    rows, probabilities, count = evidence.scored.rows, evidence.scored.probabilities, len(classes)
    truth, chosen = _truth(rows, classes), decision.choose(probabilities)
    known = truth if evidence.others is None else _truth(evidence.others, classes)
    rivals = {"This model": chosen, "Largest class": baselines.majority(known, len(rows), count)}
    if evidence.others is None:
        rivals["TF-IDF"] = baselines.cross_validated_tf_idf(rows, truth, count)
    else:
        rivals["TF-IDF"] = baselines.tf_idf(evidence.others, known, rows, count)
    wanted, metric = _truth(evidence.sample, classes), "micro-f1" if truth.ndim == 2 else "accuracy"
    layers = (
        baselines.layer_alone(vectors, wanted, evidence.sample.units, count)
        for vectors in evidence.stacks.swapaxes(0, 1)
    )
    found = suspects(evidence.searched, classes, decision)
    fields = _SUSPECT_FIELDS + ["text_pair"] * (rows.pairs is not None)
    save_table(Table.of(str(path), "csv", fields, found), suspects_path(path))
    result = {
        "head": f"{manifest.head} ({' + '.join(members)})" if members else manifest.head,
        "backbone": manifest.backbone["name"],
        "method": method,
        "source": rows.source,
        "multi_label": decision.multi_label,
        "score": metrics.score_probabilities(truth, probabilities, classes, decision),
        "rivals": {name: _with_intervals(truth, labels, count) for name, labels in rivals.items()},
        "cross_validated": evidence.others is None,
        "confusion": _confusion(truth, chosen, classes),
        "reliability": reliability(*confidences(truth, probabilities, chosen)).tolist(),
        "layers": [
            value(metric, wanted[..., :count] if wanted.ndim == 2 else wanted, x) for x in layers
        ],
        "layer_rows": len(evidence.sample),
        "suspects": found,
        "searched": {"source": evidence.searched.rows.source, "rows": len(evidence.searched.rows)},
        "suspects_file": suspects_path(path).name,
    }
    write_model_page(result, path)


def write_evaluation_report(
    path: Path,
    rows: Examples,
    run: Callable[[Examples, np.ndarray], tuple[np.ndarray, np.ndarray]],
    manifest: Manifest,
    decision: Decision,
) -> np.ndarray:
    """Reports on new rows, and returns their probabilities. `run` also gives some rows' stacks."""
    sample = np.random.default_rng(0).permutation(len(rows))[:LAYER_ROWS]
    probabilities, stacks = run(rows, sample)
    predicted = Predicted(rows, probabilities)
    evidence = Evidence(predicted, predicted, None, rows.take(sample.tolist()), stacks)
    write_report(path, evidence, manifest, decision, "")
    return probabilities


def suspects(
    predicted: Predicted, classes: Sequence[Any], decision: Decision
) -> list[dict[str, Any]]:
    """The rows whose label the model disputes, from the label that it finds least likely."""
    rows, probabilities = predicted.rows, predicted.probabilities
    truth, chosen, labels = (
        _truth(rows, classes),
        decision.choose(probabilities),
        required_labels(rows),
    )
    if truth.ndim == 2:
        given = truth[:, : len(classes)] > 0
        belief, disputed = (
            np.where(given, probabilities, 1 - probabilities).min(axis=1),
            (given != chosen).any(axis=1),
        )
    else:
        belief, disputed = (
            probabilities[np.arange(len(truth)), truth],
            (truth != chosen) & (truth >= 0),
        )
    order = np.argsort(belief, kind="stable")
    return [
        {
            "line": int(row + 1 if rows.lines is None else rows.lines[row]),
            "label": ",".join(map(str, labels[row] if truth.ndim == 2 else [labels[row]])),
            "prediction": ",".join(
                str(classes[int(n)])
                for n in (np.flatnonzero(chosen[row]) if truth.ndim == 2 else [chosen[row]])
            ),
            "label_probability": round(float(belief[row]), 6),
            "text": rows.texts[row],
            **({} if rows.pairs is None else {"text_pair": rows.pairs[row]}),
        }
        for row in order[disputed[order]]
    ]


def _truth(rows: Examples, classes: Sequence[Any]) -> np.ndarray:
    return encode_labels(required_labels(rows), classes)


def _with_intervals(truth: np.ndarray, chosen: np.ndarray, classes: int) -> dict[str, list[float]]:
    """Each metric's value and its 95% interval: Wilson's for accuracy, and else a bootstrap's."""
    score = metrics.score(truth, chosen, range(classes))
    result = {"accuracy": [score["accuracy"], *score["accuracy_interval"]]}
    if truth.ndim == 2:
        chosen = np.pad(chosen, [(0, 0), (0, 1)])
    random = np.random.default_rng(0)
    for metric in ["macro-f1"] + ["micro-f1"] * (truth.ndim == 2):
        draws = (random.integers(len(truth), size=len(truth)) for _ in range(_RESAMPLES))
        values = np.array([value(metric, truth[rows], chosen[rows]) for rows in draws])
        # Centred on the score, since resampling thins small classes out and so lowers macro-F1.
        middle = score[metric.replace("-", "_")]
        ends = middle + np.quantile(values, [0.025, 0.975]) - np.median(values)
        result[metric] = [middle, *ends.clip(0, 1).tolist()]
    return result


def _confusion(truth: np.ndarray, chosen: np.ndarray, classes: Sequence[Any]) -> dict[str, Any]:
    """Counts for the classes with the most mistakes, ordered so that confused ones are neighbours.

    For several labels, the diagonal has the hits. Off it, a missed label meets each one that was
    wrongly given in the same row.
    """
    if truth.ndim == 2:
        given = truth[:, : len(classes)] > 0
        counts = (given & ~chosen).astype(np.float32).T @ (chosen & ~given) + np.diag(
            (given & chosen).sum(axis=0)
        )
        totals = given.sum(axis=0)
    else:
        counts = np.zeros((len(classes),) * 2, np.float32)
        np.add.at(counts, (truth[truth >= 0], chosen[truth >= 0]), 1)
        totals = counts.sum(axis=1)
    wrong = counts - np.diag(np.diag(counts))
    worst = np.unravel_index(np.argsort(-wrong, axis=None, kind="stable")[:10], wrong.shape)
    shown = np.sort(np.argsort(-(wrong.sum(0) + wrong.sum(1)), kind="stable")[:_MATRIX_CLASSES])
    if len(shown) > 12:
        shares = (wrong / np.maximum(totals, 1)[:, None])[np.ix_(shown, shown)]
        distances = squareform(1 / (0.01 + shares + shares.T), checks=False)
        shown = shown[
            hierarchy.leaves_list(hierarchy.linkage(distances, "average", optimal_ordering=True))
        ]
    return {
        "classes": [str(classes[number]) for number in shown],
        "counts": counts[np.ix_(shown, shown)].astype(int).tolist(),
        "totals": totals[shown].astype(int).tolist(),
        "hidden": len(classes) - len(shown),
        "commonest": [
            (str(classes[a]), str(classes[b]), int(wrong[a, b]))
            for a, b in zip(*worst, strict=True)
            if wrong[a, b]
        ],
    }
