"""Torch modules: bodies, encoders, input scaling and policies."""
