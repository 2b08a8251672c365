"""The mathematics. Needs NumPy, SciPy and torch at most: no Ray, no Gymnasium, no simulator."""
