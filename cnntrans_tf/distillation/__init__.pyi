from .distillation import distill as distill, footprint as footprint
