from . import (
    head_conversion as head_conversion,
    onnx_head as onnx_head,
    onnx_model as onnx_model,
    saved_model as saved_model,
    traced_head as traced_head,
)
