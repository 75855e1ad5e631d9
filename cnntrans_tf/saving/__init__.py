"""The model folder. `manifest` reads and checks it without TensorFlow."""
