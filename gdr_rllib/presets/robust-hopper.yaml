# M2TD3's uncertainty set for Hopper, and its 10 x 10 test grid. Friction and mass are absolute.
env: Hopper-v5
algorithm: sac
steps: 970000
history: 4
practice: 0.75
validation: {count: 14, episodes: 24}
estimator: {steps: 24000, updates: 700}
training:
  hidden: [128, 128, 128]
  layer_norm: true
  critics: 1
  value_bins: 101
  priority: 0.7
  batch_size: 128
  updates_per_step: 0.5
  policy_delay: 2
  envs_per_runner: 16
  rollout_length: 32
  learning_starts: 5000
  gamma_start: 0.99
  gamma: 0.995
  n_step: 3
  tau: 0.02
  lr_end: 0.05
# A contact takes the larger friction of its two geoms, so the foot's 2 hides any lower floor.
# Above that, MuJoCo's contact softens quickly, and the foot sinks in.
# There is one group. An estimator takes a light torso for soft ground, and a policy that leans on it falls.
tasks:
  any: {faults: {geom_friction: {floor: {uniform: [0.1, 3]}}, body_mass: {torso: {uniform: [0.1, 3]}}}}
tests:
  grid:
    faults:
      geom_friction: {floor: {sweep: [0.1, 0.422, 0.744, 1.067, 1.389, 1.711, 2.033, 2.356, 2.678, 3]}}
      body_mass: {torso: {sweep: [0.1, 0.422, 0.744, 1.067, 1.389, 1.711, 2.033, 2.356, 2.678, 3]}}
