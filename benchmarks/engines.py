"""One extraction engine in a process of its own, driven by lines of JSON.

The first line holds the checkpoint's folder and the batches of texts. Each later line asks for one
timed pass. PyTorch's engine runs in another environment, so the imports are local.
"""

import json
import resource
import sys
import tempfile
import time
from collections.abc import Callable

import numpy as np

Batches = list[list[str]]
Engine = Callable[[Batches], np.ndarray]


def ours(folder: str, precision: str) -> Engine:
    """The whole of `extract`: hashing, tokenising, writing shards and reading them back."""
    import cnntrans_tf as ct

    def run(batches: Batches) -> np.ndarray:
        texts = [text for batch in batches for text in batch]
        with tempfile.TemporaryDirectory() as cache:
            return ct.extract(texts, backbone=folder, precision=precision, cache=cache).to_numpy()

    return run


def keras_nlp(folder: str, padding: str) -> Engine:
    import keras
    import keras_hub
    import tensorflow as tf

    bert = keras_hub.models.BertBackbone.from_preset(folder)
    prepare = keras_hub.models.BertTextClassifierPreprocessor.from_preset(
        folder, sequence_length=128
    )
    layers = keras.Model(bert.input, [layer.output for layer in bert.transformer_layers])
    signature = {name: tf.TensorSpec([None, None], tf.int32) for name in bert.input}

    @tf.function(input_signature=[signature])
    def forward(inputs: dict[str, tf.Tensor]) -> tf.Tensor:
        return tf.stack([states[:, 0] for states in layers(inputs)], axis=1)

    def one(texts: list[str]) -> np.ndarray:
        inputs = {name: tf.cast(value, tf.int32) for name, value in prepare(texts).items()}
        longest = int(np.sum(inputs["padding_mask"], axis=1).max()) if padding == "sorted" else 128
        return forward({name: value[:, :longest] for name, value in inputs.items()}).numpy()

    return lambda batches: np.concatenate([one(texts) for texts in batches])


def pytorch(folder: str, precision: str) -> Engine:
    import torch
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    bert = transformers.AutoModel.from_pretrained(folder, dtype=getattr(torch, precision)).eval()

    def one(texts: list[str]) -> np.ndarray:
        inputs = tokenizer(texts, padding=True, truncation=True, return_tensors="pt")
        with torch.inference_mode():
            states = bert(**inputs, output_hidden_states=True).hidden_states[1:]
        return torch.stack([layer[:, 0] for layer in states], dim=1).float().numpy()

    return lambda batches: np.concatenate([one(texts) for texts in batches])


def main(kind: str, setting: str) -> None:
    job = json.loads(input())
    engine = {"ours": ours, "keras_nlp": keras_nlp, "pytorch": pytorch}[kind](
        job["folder"], setting
    )
    engine([job["batches"][0][:2]])
    print("ready", flush=True)
    for _ in sys.stdin:
        started = time.perf_counter()
        stacks = engine(job["batches"])
        seconds = time.perf_counter() - started
        np.save(job["stacks"], stacks)
        gigabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
        print(json.dumps({"seconds": seconds, "gigabytes": gigabytes}), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
