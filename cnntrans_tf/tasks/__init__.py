"""Kinds of task, and the rule that turns a model's probabilities into labels."""
