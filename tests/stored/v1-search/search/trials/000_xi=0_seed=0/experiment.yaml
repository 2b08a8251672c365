env: tiny_envs:Cart
likelihood: null
env_kwargs: {continuous: true}
max_episode_steps: null
score: return
algorithm: ppo
method: gdr
seed: 0
steps: 1024
pretrain_steps: 204
xi: 0.0
belief: simulated
checkpoint_seconds: 0.0
training:
  hidden: [8, 8]
  activation: tanh
  layer_norm: false
  standardize: true
  precision: float32
  batch_size: 64
  gamma: 0.99
  lr: 0.0005
  lr_end: 0.1
  lr_decay: 1.0
  grad_clip: 0.5
  envs_per_runner: 16
  updates_per_step: 0.5
  learning_starts: 1000
  replay_size: 1000000
  rollout_length: 16
  n_step: 3
  target_period: 200
  tau: 1.0
  huber_delta: null
  wrong_beliefs: 0.0
  cuda_graphs: false
  epsilon_end: 0.05
  exploration_share: 0.2
  policy_delay: 1
  actor_lr: null
  initial_alpha: 0.2
  target_entropy: null
  steps_per_update: 256
  epochs: 2
  gae_lambda: 0.95
  clip_range: 0.2
  entropy_coeff: 0.003
  value_coeff: 0.5
attack: {search: frank-wolfe, steps: 2, step_size: 0.02, state_budget: null}
simulated_belief: {peak: 0.8, reliability: 0.8}
estimator:
  steps: 200
  updates: 20
  hidden: [8]
  floor: 0.001
  refits: 4
validation: {count: 20, episodes: 2}
resources:
  env_runners: 0
  learners: 0
  gpu: false
  threads: 1
  per_runner: {}
  wait_seconds: 60.0
tasks:
  forward: {gain: 1.0}
  backward: {gain: -1.0}
groups:
  normal: {forward: 1.0}
  reversed: {backward: 1.0}
group_weights: null
