"""GDR-DQN: Q-learning toward the greedy value at the worst next belief."""
