"""The compiled pieces of an equivariant network, each with its gradient."""
