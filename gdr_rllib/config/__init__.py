"""Experiment files: reading what people type, and checking it. Imports neither torch, Ray nor a simulator."""
