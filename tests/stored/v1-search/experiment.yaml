env: tiny_envs:Cart
env_kwargs: {continuous: true}
algorithm: ppo
steps: 1024
checkpoint_seconds: 0
training: {hidden: [8, 8], batch_size: 64, steps_per_update: 256, epochs: 2, precision: float32}
estimator: {steps: 200, updates: 20, hidden: [8]}
validation: {episodes: 2}
tasks:
  forward: {gain: 1.0}
  backward: {gain: -1.0}
groups:
  normal: [forward]
  reversed: [backward]
