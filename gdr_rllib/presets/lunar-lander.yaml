# Table 4's tasks, with settings tuned to land.
env: gdr_rllib.envs.lander:make
algorithm: dqn
steps: 200000
xi: 0.1
tasks:
  normal-3: {side_engine_power: 3.0}
  normal-6: {side_engine_power: 6.0}
  flipped-3: {side_engine_power: 3.0, flipped: true}
  flipped-6: {side_engine_power: 6.0, flipped: true}
groups:
  normal: {normal-3: 0.5, normal-6: 0.5}
  flipped: {flipped-3: 0.5, flipped-6: 0.5}
other_algorithms:
  ppo:
    steps: 1000000
    training: {hidden: [64, 64], gamma: 0.995, lr: 0.001, envs_per_runner: 32, steps_per_update: 4096, epochs: 6}
  sac:
    env_kwargs: {continuous: true}
    training: {hidden: [128, 128], n_step: 3, updates_per_step: 0.5}
