"""Reading the tensors that a user brings, in each format."""
