"""Random forests with exhaustive feature selection."""
