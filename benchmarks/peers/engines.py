"""One extraction engine in a process of its own, driven by lines of JSON.

The first line holds the checkpoint's folder and a scratch folder. Each later line holds batches of
texts, and asks for one timed pass from those to `[rows, 2, layers, hidden]`: every layer's [CLS]
vector and token mean. The peers run in another environment, so the imports are local.
"""

import json
import os
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

Batches = list[list[str]]
Engine = Callable[[Batches], np.ndarray]
INPUTS = ("input_ids", "attention_mask", "token_type_ids")
CORES = len(os.sched_getaffinity(0))


def ours(folder: str, scratch: Path, precision: str) -> Engine:
    """The whole of `extract`: hashing, tokenising, writing shards and reading them back."""
    from cnntrans_tf.backbone.backbone import Backbone
    from cnntrans_tf.backbone.config import BackboneConfig
    from cnntrans_tf.data import as_examples
    from cnntrans_tf.records.extraction import extract_examples
    from cnntrans_tf.records.store import FeatureStore
    from cnntrans_tf.runtime.settings import Runtime

    backbone = Backbone.open(BackboneConfig(folder))

    def run(batches: Batches) -> np.ndarray:
        examples = as_examples([text for batch in batches for text in batch])
        with tempfile.TemporaryDirectory() as cache:
            store = FeatureStore(backbone, Runtime(precision, cache=cache))
            features = extract_examples(examples, store)
            return np.stack([features.read("cls"), features.read("mean")], axis=1)

    return run


def keras_nlp(folder: str, scratch: Path, padding: str) -> Engine:
    import keras
    import keras_hub
    import tensorflow as tf

    bert = keras_hub.models.BertBackbone.from_preset(folder)
    prepare = keras_hub.models.BertTextClassifierPreprocessor.from_preset(
        folder, sequence_length=512 if padding == "sorted" else 128
    )
    layers = keras.Model(bert.input, [layer.output for layer in bert.transformer_layers])
    signature = {name: tf.TensorSpec([None, None], tf.int32) for name in bert.input}

    @tf.function(input_signature=[signature])
    def forward(inputs: dict[str, tf.Tensor]) -> tf.Tensor:
        mask = tf.cast(inputs["padding_mask"], tf.float32)[:, None]
        mask /= tf.reduce_sum(mask, axis=2, keepdims=True)
        return tf.stack([tf.concat([x[:, :1], mask @ x], axis=1) for x in layers(inputs)], axis=2)

    def one(texts: list[str]) -> np.ndarray:
        inputs = {name: tf.cast(value, tf.int32) for name, value in prepare(texts).items()}
        longest = int(np.sum(inputs["padding_mask"], axis=1).max()) if padding == "sorted" else 128
        return forward({name: value[:, :longest] for name, value in inputs.items()}).numpy()

    return lambda batches: np.concatenate([one(texts) for texts in batches])


def _torch_model(folder: str, precision: str = "float32", **options):
    import torch
    import transformers

    class Stacks(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.bert = transformers.AutoModel.from_pretrained(
                folder, dtype=getattr(torch, precision), add_pooling_layer=False, **options
            )

        def forward(self, input_ids, attention_mask, token_type_ids):
            # The mask is in the form that ONNX Runtime's fusion of attention looks for.
            bias = (1.0 - attention_mask.unsqueeze(1).unsqueeze(2).to(self.bert.dtype)) * -10000.0
            x = self.bert.embeddings(input_ids, token_type_ids=token_type_ids)
            layers = []
            is_mpnet = self.bert.config.model_type == "mpnet"
            if is_mpnet:
                bias = bias + self.bert.encoder.compute_position_bias(x)
            for layer in self.bert.encoder.layer:
                x = layer(x, bias)[0] if is_mpnet else layer(x, bias)
                layers.append(x.float())
            mask = attention_mask.float()[:, None]
            mask = mask / mask.sum(2, keepdim=True)
            # A fourth product straight from a layer's output would also stop that fusion.
            means = [(mask.unsqueeze(1) @ x.unsqueeze(1)).squeeze(1) for x in layers]
            return torch.stack(
                [torch.cat([x[:, :1], m], 1) for x, m in zip(layers, means, strict=True)], 2
            )

    return Stacks().eval()


def _tokenizer(folder: str) -> Callable[[list[str]], dict[str, np.ndarray]]:
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(str(Path(folder, "tokenizer.json")))
    tokenizer.enable_padding()
    tokenizer.enable_truncation(512)

    def encode(texts: list[str]) -> dict[str, np.ndarray]:
        rows = [(e.ids, e.attention_mask, e.type_ids) for e in tokenizer.encode_batch(texts)]
        return dict(zip(INPUTS, np.array(rows).swapaxes(0, 1).copy(), strict=True))

    return encode


def pytorch(folder: str, scratch: Path, precision: str) -> Engine:
    import torch

    encode = _tokenizer(folder)
    model = _torch_model(folder, precision)

    def one(texts: list[str]) -> np.ndarray:
        with torch.inference_mode():
            return model(*map(torch.from_numpy, encode(texts).values())).numpy()

    return lambda batches: np.concatenate([one(texts) for texts in batches])


def _onnx_file(folder: str, scratch: Path, kind: str) -> str:
    """`plain` is PyTorch's export, and `float32` has BERT's fusions.

    `int8` is that quantised, and `bare` is that with only the last layer's states as its output.
    """
    path = scratch / f"{kind}.onnx"
    if path.exists():
        return str(path)
    if kind == "plain":
        import torch

        example = tuple(map(torch.from_numpy, _tokenizer(folder)(["a b c", "a"]).values()))
        axes = {name: {0: "rows", 1: "tokens"} for name in INPUTS}
        model = _torch_model(folder, attn_implementation="eager")
        torch.onnx.export(
            model,
            example,
            path,
            input_names=list(INPUTS),
            dynamic_axes=axes,
            opset_version=17,
            dynamo=False,
        )
    elif kind == "float32":
        import onnx
        from onnxruntime.transformers import optimizer

        model = onnx.load(_onnx_file(folder, scratch, "plain"))
        makers = {node.output[0]: node for node in model.graph.node}
        for softmax in (node for node in model.graph.node if node.op_type == "Softmax"):
            # The fusion takes a scaling by Mul for the mask, and so needs it as a Div.
            scaling = makers[makers[softmax.input[0]].input[0]]
            if scaling.op_type != "Mul":
                continue
            value = makers[scaling.input[1]].attribute[0].t
            value.CopyFrom(
                onnx.numpy_helper.from_array(np.array(1 / onnx.numpy_helper.to_array(value)))
            )
            scaling.op_type = "Div"
        config = json.loads(Path(folder, "config.json").read_text())
        sizes = config["num_attention_heads"], config["hidden_size"]
        fused = optimizer.optimize_model(model, "bert", *sizes, opt_level=0)
        if config["model_type"] == "bert":  # It has no fusion for MPNet's attention.
            assert fused.get_fused_operator_statistics()["Attention"] == config["num_hidden_layers"]
        fused.save_model_to_file(str(path))
    elif kind == "bare":
        import onnx
        from onnxruntime.transformers.onnx_model import OnnxModel

        model = OnnxModel(onnx.load(_onnx_file(folder, scratch, "float32")))
        model.topological_sort()
        last = [node for node in model.nodes() if "LayerNorm" in node.op_type][-1].output[0]
        model.graph().output[0].CopyFrom(onnx.helper.make_tensor_value_info(last, 1, None))
        model.prune_graph()
        model.save_model_to_file(str(path))
    else:
        from onnxruntime import quantization

        quantization.quantize_dynamic(
            _onnx_file(folder, scratch, "float32"),
            path,
            op_types_to_quantize=["MatMul", "Attention"],
            per_channel=True,
            reduce_range="vnni" not in Path("/proc/cpuinfo").read_text(),
            extra_options={"DefaultTensorType": 1},
        )
    return str(path)


def _in_streams(one: Callable[[list[str]], np.ndarray], streams: int) -> Engine:
    pool = ThreadPoolExecutor(streams)
    return lambda batches: np.concatenate(list(pool.map(one, batches)))


def onnx_runtime(folder: str, scratch: Path, precision: str, streams: str) -> Engine:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    count = CORES if streams == "streams" else 1
    options.intra_op_num_threads = CORES // count
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(_onnx_file(folder, scratch, precision), options)
    types = {item.name: item.type[7:-1] for item in session.get_inputs()}
    encode = _tokenizer(folder)

    def one(texts: list[str]) -> np.ndarray:
        inputs = encode(texts)
        (out,) = session.run(None, {name: inputs[name].astype(types[name]) for name in types})
        return out[:, 0] if precision == "bare" else out

    return _in_streams(one, count)


def open_vino(folder: str, scratch: Path, precision: str, streams: str) -> Engine:
    import openvino

    count = CORES if streams == "streams" else 1
    settings = {"INFERENCE_PRECISION_HINT": {"float32": "f32", "bfloat16": "bf16"}[precision]}
    settings |= {
        "NUM_STREAMS": count,
        "INFERENCE_NUM_THREADS": CORES,
        "ENABLE_HYPER_THREADING": True,
    }
    model = openvino.Core().compile_model(_onnx_file(folder, scratch, "plain"), "CPU", settings)
    encode = _tokenizer(folder)
    requests = openvino.AsyncInferQueue(model, count)

    def run(batches: Batches) -> np.ndarray:
        done = {}
        requests.set_callback(lambda r, n: done.update({n: r.get_output_tensor().data.copy()}))
        for number, texts in enumerate(batches):
            inputs = encode(texts)
            requests.start_async({port: inputs[port.any_name] for port in model.inputs}, number)
        requests.wait_all()
        return np.concatenate([done[number] for number in range(len(batches))])

    return run


def products(folder: str, scratch: Path, precision: str) -> Engine:
    """The linear layers' matrix products alone, on as many rows as the batches have tokens."""
    import tensorflow as tf

    from cnntrans_tf.backbone.checkpoint import find_checkpoint

    sizes = find_checkpoint(folder).architecture
    encode = _tokenizer(folder)
    hidden = sizes.hidden_dim
    wide = sizes.intermediate_dim
    shapes = [(hidden, 3 * hidden), (hidden, hidden), (hidden, wide), (wide, hidden)]
    pairs = [[tf.ones(shape, precision) for shape in ((2048, k), (k, n))] for k, n in shapes]

    def run(batches: Batches) -> np.ndarray:
        tokens = sum(encode(texts)["attention_mask"].sum() for texts in batches)
        return np.array(tokens * sizes.num_layers / 2048)

    def timed(batches: Batches) -> np.ndarray:
        """The seconds that they would need, from the best of a few turns of a layer's four."""
        best = []
        for pair in pairs:
            times = []
            for _ in range(3):
                started = time.perf_counter()
                list(pool.map(lambda _, pair=pair: tf.matmul(*pair), range(2)))
                times.append((time.perf_counter() - started) / 2)
            best.append(min(times))
        return run(batches) * sum(best)

    pool = ThreadPoolExecutor(2)
    return timed


def main(kind: str, *settings: str) -> None:
    job = json.loads(input())
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # The libraries print.
    engine = globals()[kind](job["folder"], Path(job["scratch"]), *settings)
    engine(
        [
            [f"Text {n} of batch {batch}, to warm it up. " * 8 for n in range(6)]
            for batch in range(CORES)
        ]
    )
    print("ready", file=answers, flush=True)
    for line in sys.stdin:
        started = time.perf_counter()
        stacks = engine(json.loads(line))
        seconds = float(stacks) if kind == "products" else time.perf_counter() - started
        np.save(Path(job["scratch"], "stacks.npy"), stacks)
        gigabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
        print(json.dumps({"seconds": seconds, "gigabytes": gigabytes}), file=answers, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
