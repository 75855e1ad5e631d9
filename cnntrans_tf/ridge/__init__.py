"""Ridge regression with left-out predictions, in NumPy. Nothing here loads TensorFlow."""
