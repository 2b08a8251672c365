"""GDR-DQN, GDR-SAC and GDR-PPO on RLlib, and what they share."""
