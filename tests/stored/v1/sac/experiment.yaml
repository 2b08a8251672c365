env: tiny_envs:Cart
likelihood: null
env_kwargs: {continuous: true}
max_episode_steps: null
score: return
algorithm: sac
method: gdr
seed: 0
steps: 256
pretrain_steps: 51
xi: 0.1
belief: learned
checkpoint_seconds: 30.0
training:
  hidden: [8, 8]
  activation: relu
  layer_norm: false
  standardize: true
  precision: float32
  batch_size: 64
  gamma: 0.8
  lr: 0.003
  lr_end: 1.0
  lr_decay: 1.0
  grad_clip: null
  envs_per_runner: 8
  updates_per_step: 0.25
  learning_starts: 64
  replay_size: 1000000
  rollout_length: 16
  n_step: 1
  target_period: 8
  tau: 0.005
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
  epochs: 10
  gae_lambda: 0.95
  clip_range: 0.2
  entropy_coeff: 0.003
  value_coeff: 0.5
attack: {search: frank-wolfe, steps: 2, step_size: 0.02, state_budget: null}
simulated_belief: {peak: 0.8, reliability: 0.8}
estimator:
  steps: 200
  updates: 3000
  hidden: [8]
  floor: 0.001
  refits: 4
validation: {count: 1, episodes: 2}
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
