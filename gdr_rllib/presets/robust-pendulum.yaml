# M2TD3's uncertainty set for the inverted pendulum, and its 10 x 10 test grid. Masses are absolute.
# They act by their ratios, so uniform draws would hardly ever meet the light end.
env: InvertedPendulum-v5
algorithm: sac
steps: 360000
practice: 0.5
validation: {count: 4, episodes: 36}
estimator: {steps: 18000, updates: 500, hidden: [64, 64]}
training:
  hidden: [128, 128]
  layer_norm: true
  critics: 1
  value_bins: 101
  priority: 0.7
  batch_size: 128
  updates_per_step: 0.25
  policy_delay: 2
  envs_per_runner: 16
  lr_end: 0.2
tasks:
  any: {faults: {body_mass: {pole: {log_uniform: [1, 31]}, cart: {log_uniform: [1, 11]}}}}
groups: 4
tests:
  grid:
    faults:
      body_mass:
        pole: {sweep: [1, 4.333, 7.667, 11, 14.333, 17.667, 21, 24.333, 27.667, 31]}
        cart: {sweep: [1, 2.111, 3.222, 4.333, 5.444, 6.556, 7.667, 8.778, 9.889, 11]}
