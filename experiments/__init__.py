"""The studies, the learning targets and the benchmark. Run them from the repository's root with `python -m`."""
