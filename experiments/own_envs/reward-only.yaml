# Groups that differ only in reward: the cart should balance its pole on the left, or on the right.
env: held_out_envs:CartToSide
algorithm: ppo
steps: 200000
tasks:
  left: {goal: -0.5}
  right: {goal: 0.5}
groups:
  left: [left]
  right: [right]
