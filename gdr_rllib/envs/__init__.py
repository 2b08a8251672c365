"""Hierarchical latent MDPs on Gymnasium environments. Simulators are imported only when one is built."""
