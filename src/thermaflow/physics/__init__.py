"""Arrays in, dataclasses out: no jobflow, files or plots."""
