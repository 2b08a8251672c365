"""Equations 4 and 5 on tabular models."""
