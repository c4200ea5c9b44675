"""Optimal values from a model's tables."""
