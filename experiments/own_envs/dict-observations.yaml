# Dict observations: a two-joint arm, either of whose motors may be wired backwards.
env: held_out_envs:reacher_with_dict_observations
algorithm: sac
steps: 10000
tasks:
  healthy: {}
  shoulder: {faults: {reversed: 0}}
  elbow: {faults: {reversed: 1}}
groups:
  healthy: [healthy]
  shoulder: [shoulder]
  elbow: [elbow]
