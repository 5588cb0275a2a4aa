"""The operations behind the commands. `infermatrix` exports the public ones, and `cli` calls them."""
