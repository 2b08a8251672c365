"""Playing episodes: fragments for training, and whole episodes for scoring."""
