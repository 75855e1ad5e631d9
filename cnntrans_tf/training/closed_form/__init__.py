"""Heads that are solved by ridge regression, with left-out predictions."""
