"""Whether new texts are still like a model's training rows. It needs no labels."""

import heapq
from collections.abc import Sequence

import msgspec
import numpy as np
import scipy

from cnntrans_tf.data.cells import Cells
from cnntrans_tf.data.labels import Label
from cnntrans_tf.data.rows_to_predict import RowsToPredict
from cnntrans_tf.errors import InputError
from cnntrans_tf.model.suggestions import Suggestion, detached, to_label
from cnntrans_tf.model.trained_model import TrainedModel
from cnntrans_tf.reports.pages import ResultFiles, write_page
from cnntrans_tf.reports.tables import save_table
from cnntrans_tf.training.scope import DEFAULT_SHARE, UNUSUAL_SHARE, Census, Scope, text_vectors

# Each test's chance of a false alarm. Together they have one in twenty at most.
_ALPHA = {"out of scope": 0.01, "confidence": 0.005, "class": 0.01, "unusual": 0.025}
# Very many rows show any change. One that is smaller than this is no drift.
_MIN_CHANGE = 0.01
_MIN_CONFIDENCE_CHANGE = 0.02
_MAX_CANDIDATES = 3000  # That are clustered, which takes the square of their number.
_TEXTS_A_GROUP = 12
_MIN_GROUP = 3
_MAX_GROUPS = 10
_EXAMPLES = 5


class Change(msgspec.Struct, frozen=True):
    """A figure on the left-out `training` rows, and `now`."""

    training: float
    now: float
    drifted: bool


class ClassChange(Change, frozen=True):
    """A class's share of the answers. `unusual` is the share that are unusual texts given to it."""

    unusual: Change


class Group(msgspec.Struct, frozen=True):
    """New texts that resemble each other. Most are `taken_for` one class."""

    rows: int
    taken_for: str
    examples: list[str]


class Drift(msgspec.Struct, frozen=True, kw_only=True):
    """What `drift` finds.

    Attributes:
        drifted: Whether any test shows a change.
        verdict: That, in words.
        rows: The different texts that are not empty.
        out_of_scope: The share of them that are, and `scope` that beside training's.
        confidence: Its mean.
        classes: From the one that has changed most.
        groups: Candidates for new classes, from the likeliest.
    """

    drifted: bool
    verdict: str
    source: str
    rows: int
    out_of_scope: float
    scope: Change
    confidence: Change
    classes: dict[str, ClassChange]
    groups: list[Group]


def find_drift(model: TrainedModel, pool: RowsToPredict, files: ResultFiles) -> Drift:
    """The pool streams through. A text counts once, however often it comes."""
    scope = model.scope
    census, candidates = _read(model, pool)
    rows = len(census.novelty)
    sizes = len(scope.left_out), rows
    limit = scope.limit(model.decision.out_of_scope or DEFAULT_SHARE)
    beyond = [int(np.sum(novelty > limit)) for novelty in (scope.left_out, census.novelty)]
    outside = _share(beyond, sizes, _ALPHA["out of scope"])
    confidence = _confidence(scope, census.confidence)
    classes = _classes(model.manifest.classes, np.stack([scope.counts, census.counts], -1), sizes)
    classes = classes if model.task.has_classes else {}
    groups = _groups(candidates)
    findings = _findings(outside, confidence, classes)
    result = Drift(
        drifted=bool(findings),
        verdict=" ".join(findings) or "No drift: these texts are like the training rows.",
        source=pool.table.source,
        rows=rows,
        out_of_scope=outside.now,
        scope=outside,
        confidence=confidence,
        classes=classes,
        groups=[_described(model, pool, group) for group in groups],
    )
    if files.rows:
        numbers = [number for number, group in enumerate(groups, 1) for _ in group]
        chosen = [each for group in groups for each in group]
        save_table(to_label(model, pool, chosen, new_group=numbers), files.rows)
    if files.page:
        write_page("drift.html", files.page, result)
    return result


def _read(model: TrainedModel, pool: RowsToPredict) -> tuple[Census, list[Suggestion]]:
    """With a sample of the unusual rows. A `margin` is the share of ordinary rows beyond one."""
    scope = model.scope
    unusual = scope.limit(UNUSUAL_SHARE)
    seen: set[bytes] = set()
    censuses = []
    candidates: dict[bytes, Suggestion] = {}
    with model.prediction_pass(pool.count) as source:
        for rows, examples in pool.chunks():
            firsts = np.unique(examples.keys, return_index=True)[1]
            is_new = np.array([key not in seen for key in examples.keys[firsts].tolist()])
            places = firsts[is_new & ~examples.are_empty[firsts]]
            seen.update(examples.keys.tolist())
            if not len(places):
                continue
            outputs = model.run(examples.take(places), source, ["novelty", "embedding"])
            censuses.append(Census.of(model.task, model.decision, outputs, unusual))
            probabilities, novelty, _, vectors = outputs
            assert novelty is not None and vectors is not None
            rarity = 1 - np.searchsorted(scope.ordinary, novelty) / (len(scope.ordinary) + 1)
            for n in np.flatnonzero(novelty > unusual):
                number, row = rows[places[n]]
                found = Suggestion(rarity[n], number, row, probabilities[n], vectors[n])
                candidates[examples.keys[places[n]]] = detached(found)
            # A key is a hash, so the lowest ones are a random sample.
            candidates = dict(heapq.nsmallest(_MAX_CANDIDATES, candidates.items()))
    if not censuses:
        raise InputError(f"{pool.table.source} has no text. Give some that the model has met.")
    novelties, counts, confidences = zip(*censuses, strict=True)
    whole = Census(np.concatenate(novelties), np.sum(counts, axis=0), np.concatenate(confidences))
    return whole, list(candidates.values())


def _share(counts: Sequence[int], sizes: Sequence[int], alpha: float, sides: int = 1) -> Change:
    """Fisher's exact test, since the training rows are a sample too. One side is for a rise."""
    before, now = np.divide(counts, sizes).tolist()
    draw = sum(sizes), sum(counts), sizes[1]
    chances = (
        scipy.stats.hypergeom.sf(counts[1] - 1, *draw),
        scipy.stats.hypergeom.cdf(counts[1], *draw),
    )
    is_clear = min(chances[:sides]) < alpha / sides
    return Change(before, now, bool(is_clear and abs(now - before) >= _MIN_CHANGE))


def _confidence(scope: Scope, confidence: np.ndarray) -> Change:
    before, variance = scope.confidence.tolist()
    now = float(confidence.mean())
    error = np.sqrt(
        variance / len(scope.left_out) + max(variance, confidence.var()) / len(confidence)
    )
    needed = max(scipy.stats.norm.isf(_ALPHA["confidence"]) * error, _MIN_CONFIDENCE_CHANGE)
    return Change(before, now, bool(before - now > needed))


def _classes(
    names: Sequence[Label], counts: np.ndarray, sizes: Sequence[int]
) -> dict[str, ClassChange]:
    """A new class lands on a few old ones, and there it stands out most among the unusual texts."""
    changes = {}
    for name, every, unusual in zip(names, *counts.tolist(), strict=True):
        mix = _share(every, sizes, _ALPHA["class"] / len(names), sides=2)
        odd = _share(unusual, sizes, _ALPHA["unusual"] / len(names))
        changes[str(name)] = ClassChange(mix.training, mix.now, mix.drifted or odd.drifted, odd)

    def urgency(name: str) -> tuple[bool, float]:
        return not changes[name].drifted, -abs(changes[name].now - changes[name].training)

    return {name: changes[name] for name in sorted(changes, key=urgency)}


def _groups(candidates: list[Suggestion]) -> list[list[Suggestion]]:
    """Ward's clusters, by how many, unusual and alike their texts are. Typical texts go first."""
    if len(candidates) < _MIN_GROUP:
        return []
    vectors = np.array([each.vector for each in candidates])
    vectors = text_vectors((vectors - vectors.mean(axis=0))[:, None])
    count = int(np.clip(len(vectors) / _TEXTS_A_GROUP, 1, 50))
    tree = scipy.cluster.hierarchy.linkage(vectors, "ward")
    numbers = scipy.cluster.hierarchy.fcluster(tree, count, "maxclust")
    surprise = -np.log([each.margin / UNUSUAL_SHARE for each in candidates])
    scored = []
    for members in (np.flatnonzero(numbers == number) for number in np.unique(numbers)):
        likeness = vectors[members] @ vectors[members].mean(axis=0)
        if len(members) >= _MIN_GROUP:
            scored.append((likeness @ surprise[members], members[np.argsort(-likeness)]))
    scored.sort(key=lambda each: -each[0])
    return [[candidates[n] for n in members] for _, members in scored[:_MAX_GROUPS]]


def _described(model: TrainedModel, pool: RowsToPredict, group: list[Suggestion]) -> Group:
    mean = np.mean([each.probabilities for each in group], axis=0)
    answer = model.manifest.classes[mean.argmax()] if model.task.has_classes else f"{mean[0]:.3g}"
    rows = [(each.position, each.row) for each in group[:_EXAMPLES]]
    texts = Cells(pool.table, pool.columns, rows).examples().text_columns
    examples = [" | ".join(row) for row in zip(*texts, strict=True)]
    return Group(len(group), str(answer), examples)


def _findings(outside: Change, confidence: Change, classes: dict[str, ClassChange]) -> list[str]:
    findings = []
    if outside.drifted:
        findings.append(
            f"{outside.now:.1%} of the texts are out of scope, against {outside.training:.1%} of "
            "the training rows."
        )
    if confidence.drifted:
        findings.append(
            f"The mean confidence has fallen from {confidence.training:.1%} to "
            f"{confidence.now:.1%}."
        )
    if changed := [repr(name) for name, change in classes.items() if change.drifted]:
        more = f" and {len(changed) - 5} more" if changed[5:] else ""
        findings.append(f"The texts that go to {', '.join(changed[:5])}{more} have changed.")
    return ["Drift:", *findings] if findings else []
