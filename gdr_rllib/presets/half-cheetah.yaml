# Table 7's tasks: one dead joint, and a lighter or heavier torso. Settings are tuned to learn fast.
env: HalfCheetah-v5
algorithm: sac
method: gdr
steps: 500000
xi: 0.1
validation: {count: 5, episodes: 12}
estimator: {steps: 24000, updates: 700}
training:
  hidden: [128, 128]
  critics: 1
  batch_size: 128
  updates_per_step: 0.5
  policy_delay: 2
  envs_per_runner: 16
  rollout_length: 32
  learning_starts: 5000
  gamma: 0.98
  tau: 0.01
  lr: 0.0015
  lr_end: 0.3
tasks:
  back-thigh-0.9: {faults: {dead: 0, mass: {torso: 0.9}}}
  back-thigh-1.0: {faults: {dead: 0, mass: {torso: 1.0}}}
  back-thigh-1.1: {faults: {dead: 0, mass: {torso: 1.1}}}
  back-shin-0.9: {faults: {dead: 1, mass: {torso: 0.9}}}
  back-shin-1.0: {faults: {dead: 1, mass: {torso: 1.0}}}
  back-shin-1.1: {faults: {dead: 1, mass: {torso: 1.1}}}
  back-foot-0.9: {faults: {dead: 2, mass: {torso: 0.9}}}
  back-foot-1.0: {faults: {dead: 2, mass: {torso: 1.0}}}
  back-foot-1.1: {faults: {dead: 2, mass: {torso: 1.1}}}
  front-thigh-0.9: {faults: {dead: 3, mass: {torso: 0.9}}}
  front-thigh-1.0: {faults: {dead: 3, mass: {torso: 1.0}}}
  front-thigh-1.1: {faults: {dead: 3, mass: {torso: 1.1}}}
  front-shin-0.9: {faults: {dead: 4, mass: {torso: 0.9}}}
  front-shin-1.0: {faults: {dead: 4, mass: {torso: 1.0}}}
  front-shin-1.1: {faults: {dead: 4, mass: {torso: 1.1}}}
  front-foot-0.9: {faults: {dead: 5, mass: {torso: 0.9}}}
  front-foot-1.0: {faults: {dead: 5, mass: {torso: 1.0}}}
  front-foot-1.1: {faults: {dead: 5, mass: {torso: 1.1}}}
groups:
  back-thigh: [back-thigh-0.9, back-thigh-1.0, back-thigh-1.1]
  back-shin: [back-shin-0.9, back-shin-1.0, back-shin-1.1]
  back-foot: [back-foot-0.9, back-foot-1.0, back-foot-1.1]
  front-thigh: [front-thigh-0.9, front-thigh-1.0, front-thigh-1.1]
  front-shin: [front-shin-0.9, front-shin-1.0, front-shin-1.1]
  front-foot: [front-foot-0.9, front-foot-1.0, front-foot-1.1]
