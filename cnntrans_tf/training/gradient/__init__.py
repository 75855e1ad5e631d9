"""Training a head by gradient, with `model.fit`."""
