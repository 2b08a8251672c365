# Appendix A's hierarchical latent bandit.
horizon: 1                    # or discount: 0.95 for an infinite horizon
tasks:                        # rewards[state][action]; transitions[state][action][next state]
  m0: {rewards: [[22, 5]], transitions: [[[1], [1]]]}
  m1: {rewards: [[0, 5]], transitions: [[[1], [1]]]}
groups:
  z0: {m0: 0.8, m1: 0.2}
  z1: {m1: 1.0}
