import numpy as np
import tensorflow as tf

from cnntrans_tf.backbone import engine
from cnntrans_tf.backbone.tokenizers.tokenizer import Tokenizer
from cnntrans_tf.data import as_examples
from cnntrans_tf.serving import latency, module, traced_head


def test_a_request_is_scored_in_groups_of_like_length():
    lengths, groups = np.array([9, 500, 20, 480, 3] + [300] * 14, np.int32), []

    def score(rows):
        groups.append(sorted(lengths[rows]))
        return tf.cast(rows, tf.float32)[:, None]

    assert module._by_length(tf.constant(lengths), score, 1)[:, 0].numpy().tolist() == list(
        range(19)
    )
    assert groups == [[*[300] * 6, 480, 500], [300] * 8, [3, 9, 20]]


def test_a_stopwatch_runs_the_whole_model(classifier, corpus, monkeypatch):
    # A clock that only the stages move: 1 for a text's tokens, 10 for its stack, 100 for its head.
    now, texts, answers = [0], [], []
    tokenize, forward, head = Tokenizer.traced, engine.Engine.forward, traced_head.probabilities

    def passing(seconds, result):
        now[0] += seconds
        return result

    def timed_tokens(self, text):
        texts.append(text[0].numpy().decode())
        return passing(1, tokenize(self, text))

    def timed_forward(self, names):
        return lambda *tokens: passing(10, forward(self, names)(*tokens))

    def timed_head(model, batch):
        def note(values):
            answers.append(values[0])
            return passing(100, values)

        return tf.numpy_function(note, [head(model, batch)], tf.float32)

    stopwatch, seen = latency.Stopwatch(classifier.backbone_, as_examples(corpus[0])), []
    with monkeypatch.context() as patch:
        patch.setattr(latency, "time", type("Time", (), {"perf_counter": lambda: now[0]}))
        patch.setattr(Tokenizer, "traced", timed_tokens)
        patch.setattr(engine.Engine, "forward", timed_forward)
        patch.setattr(traced_head, "probabilities", timed_head)
        assert stopwatch.of_head(classifier.head_) == 111
    assert len(set(texts)) == 11
    np.testing.assert_allclose(answers, classifier.predict_proba(texts), atol=1e-3)
    stopwatch.of_features(["cls"], seen.append)
    assert {tuple(batch["cls"].shape) for batch in seen} == {(1, 4, 32)}
