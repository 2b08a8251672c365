"""`gdr tune`: a search on Ray Tune, in which every trial is an ordinary run folder."""

from gdr_rllib.workflows.search.tuning import tune

__all__ = ["tune"]
