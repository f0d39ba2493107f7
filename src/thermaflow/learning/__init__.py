"""Predictors, estimators and search strategies: no jobflow, files or plots."""
