"""The paper's adversary: its ambiguity sets, its searches, and the methods that use it."""
