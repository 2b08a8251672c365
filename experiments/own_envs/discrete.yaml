# Discrete actions: a cart pole whose two pushes may be swapped.
env: CartPole-v1
algorithm: dqn
steps: 50000
tasks:
  normal: {}
  swapped: {faults: {remap: {0: 1, 1: 0}}}
groups:
  normal: [normal]
  swapped: [swapped]
