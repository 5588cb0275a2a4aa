"""One module for each framework. Each names its adapter class ADAPTER."""
