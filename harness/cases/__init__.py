"""Models and tensors: reading, checking and generating them."""
