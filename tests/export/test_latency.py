import numpy as np
import tensorflow as tf

from cnntrans_tf.data import as_examples
from cnntrans_tf.engines.engine import Engine
from cnntrans_tf.export.saved_model import _by_length
from cnntrans_tf.export.traced_head import TracedHead
from cnntrans_tf.model.latency import Stopwatch


def test_a_request_is_scored_in_groups_of_like_length():
    lengths, groups = np.array([9, 500, 20, 480, 3] + [300] * 14, np.int32), []

    def score(rows):
        groups.append(sorted(lengths[rows]))
        return tf.cast(rows, tf.float32)[:, None]

    assert _by_length(tf.constant(lengths), score, 1)[:, 0].numpy().tolist() == list(range(19))
    assert groups == [[*[300] * 6, 480, 500], [300] * 8, [3, 9, 20]]


def test_a_stopwatch_runs_the_whole_model(classifier, corpus, monkeypatch):
    # A clock that only the stages move: 10 for a text's stack, and 100 for its head.
    now, answers, run, score = [0], {}, Engine.run, TracedHead.__call__

    def timed_backbone(self, examples, names):
        now[0] += 10
        answers.setdefault(examples.texts[0])
        timed_head.text = examples.texts[0]
        return run(self, examples, names)

    def timed_head(self, batch):
        now[0] += 100
        answers[timed_head.text] = score(self, batch)["probabilities"][0]

    stopwatch = Stopwatch.on(classifier.model_.store, as_examples(corpus[0]))
    with monkeypatch.context() as patch:
        patch.setattr("time.perf_counter", lambda: now[0])
        patch.setattr(Engine, "run", timed_backbone)
        patch.setattr(TracedHead, "__call__", timed_head)
        assert stopwatch.of_head(classifier.head_) == 110
    assert len(answers) == 11
    expected = classifier.predict_proba(list(answers))
    np.testing.assert_allclose(list(answers.values()), expected, atol=1e-3)
