"""The tokeniser in graph ops that TF Serving has, so that a SavedModel takes raw text."""
