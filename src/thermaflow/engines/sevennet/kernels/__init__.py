"""The compiled pieces of a SevenNet model, each with its gradient."""
