# M2TD3's uncertainty set for the cheetah, and its 10 x 10 test grid. Friction and mass are absolute.
env: HalfCheetah-v5
algorithm: sac
steps: 970000
pretrain_steps: 60000
practice: 0.7
validation: {count: 4, episodes: 18}
estimator: {steps: 24000, updates: 700}
training:
  hidden: [128, 128, 128]
  layer_norm: true
  critics: 1
  batch_size: 128
  updates_per_step: 0.35
  policy_delay: 2
  envs_per_runner: 16
  rollout_length: 32
  learning_starts: 5000
  gamma: 0.98
  tau: 0.01
  lr: 0.001
  lr_end: 0.05
tasks:
  any: {faults: {geom_friction: {uniform: [0.1, 4]}, body_mass: {torso: {uniform: [0.1, 7]}}}}
groups: 9
tests:
  grid:
    faults:
      geom_friction: {sweep: [0.1, 0.533, 0.967, 1.4, 1.833, 2.267, 2.7, 3.133, 3.567, 4]}
      body_mass: {torso: {sweep: [0.1, 0.867, 1.633, 2.4, 3.167, 3.933, 4.7, 5.467, 6.233, 7]}}
