"""The SevenNet potential, evaluated quickly."""
