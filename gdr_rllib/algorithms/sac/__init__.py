"""GDR-SAC: soft actor-critic toward the soft value at the worst next belief."""
