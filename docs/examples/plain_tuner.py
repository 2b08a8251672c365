"""A search over xi with Ray Tune's own API: `python plain_tuner.py [STEPS]`."""

import sys
from pathlib import Path

from ray import tune

import gdr_rllib

steps = int(sys.argv[1]) if len(sys.argv) > 1 else 200_000
config = gdr_rllib.GDRDQNConfig().environment("gdr/LunarLander-v0").training(steps=steps)
config.robust(xi=tune.grid_search([0.0, 0.1]), validation={"count": 1})

with gdr_rllib.private_ray():
    results = tune.Tuner(
        config.algo_class,
        param_space=config,
        run_config=tune.RunConfig(
            storage_path=str(Path("runs/tuner").resolve()),  # Tune needs an absolute path
            verbose=0,
            failure_config=tune.FailureConfig(max_failures=3),
            checkpoint_config=tune.CheckpointConfig(num_to_keep=2, checkpoint_frequency=50, checkpoint_at_end=True),
        ),
    ).fit()

# The validation score is on a clean belief. `gdr tune` ranks on a noisy one.
for result in results:
    print(f"xi {result.metrics['gdr']['xi']}: {result.metrics['gdr']['validation_score']:.1f}")
