"""Runs an ONNX export as a client would, with only onnxruntime and tokenizers."""

import json
import os
import sys

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
sys.modules.update(dict.fromkeys(["cnntrans_tf", "tensorflow", "keras", "onnx"]))

import numpy as np  # noqa: E402
import onnxruntime  # noqa: E402
import tokenizers  # noqa: E402

folder = sys.argv[1]
rows = [row if isinstance(row, str) else tuple(row) for row in json.load(sys.stdin)]
encoded = tokenizers.Tokenizer.from_file(f"{folder}/tokenizer.json").encode_batch(rows)
session = onnxruntime.InferenceSession(f"{folder}/model.onnx")
fields = {"input_ids": "ids", "attention_mask": "attention_mask", "token_type_ids": "type_ids"}
inputs = {
    each.name: np.array([getattr(row, fields[each.name]) for row in encoded], np.int64)
    for each in session.get_inputs()
}
outputs = zip(session.get_outputs(), session.run(None, inputs), strict=True)
json.dump({each.name: value.tolist() for each, value in outputs}, sys.stdout)
