"""Loads an export as TF Serving does, through a session, and answers one `PredictRequest`."""

import json
import sys

# Importing any of these now fails. The last three only slow the start.
sys.modules.update(dict.fromkeys(["cnntrans_tf", "keras_hub", "jax", "sklearn", "matplotlib"]))

import tensorflow as tf  # noqa: E402
import tensorflow_text  # noqa: E402, F401
from tensorflow_serving.apis import predict_pb2, prediction_log_pb2  # noqa: E402

folder, texts = sys.argv[1], json.load(sys.stdin)
with tf.Graph().as_default(), tf.compat.v1.Session() as session:
    signatures = tf.compat.v1.saved_model.load(session, ["serve"], folder).signature_def

    def answer(request):
        signature = signatures[request.model_spec.signature_name]
        assert set(request.inputs) == set(signature.inputs)
        feeds = {signature.inputs[k].name: tf.make_ndarray(v) for k, v in request.inputs.items()}
        outputs = session.run({k: v.name for k, v in signature.outputs.items()}, feeds)
        return {name: value.tolist() for name, value in outputs.items()}

    def ask(signature, **inputs):
        request = predict_pb2.PredictRequest()
        request.model_spec.signature_name = signature
        for name, values in inputs.items():
            request.inputs[name].CopyFrom(tf.make_tensor_proto(values, tf.string))
        return answer(predict_pb2.PredictRequest.FromString(request.SerializeToString()))

    examples = [tf.train.Example() for _ in texts]
    for example, text in zip(examples, texts, strict=True):
        example.features.feature["text"].bytes_list.value.append(text.encode())
    records = tf.compat.v1.io.tf_record_iterator(
        f"{folder}/assets.extra/tf_serving_warmup_requests"
    )
    result = {
        "predict": ask("serving_default", text=texts),
        "classify": ask("classify", inputs=[example.SerializeToString() for example in examples]),
        "warm_up": [
            answer(prediction_log_pb2.PredictionLog.FromString(record).predict_log.request)
            for record in records
        ],
        "methods": {name: signatures[name].method_name for name in ("serving_default", "classify")},
    }
json.dump(result, sys.stdout, default=bytes.decode)
