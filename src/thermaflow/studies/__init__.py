"""The papers and their shipped predictors. Importing one only fills in `thermaflow.extensions`."""

from thermaflow.studies import half_heusler, melting

__all__ = ["half_heusler", "melting"]
