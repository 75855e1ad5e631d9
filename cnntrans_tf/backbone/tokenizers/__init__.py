"""Vocabularies, and their tokenisers in graph ops that TF Serving has."""
