"""The RLlib algorithms: thin classes over `core` and `envs`."""
