"""Early stopping by point, not by trial: a point that loses one seed to chance could no longer be ranked."""

import json
from collections import defaultdict
from typing import Any

import numpy as np
from ray.tune.schedulers import FIFOScheduler

_LEAST_RIVALS = 2


class StopPoorPoints(FIFOScheduler):
    """Stops all seeds of a point whose first seed to reach a rung is below the median of the other points there."""

    def __init__(self) -> None:
        super().__init__()
        self._scores: dict[int, dict[str, list[float]]] = defaultdict(dict)
        self._stopped: set[str] = set()

    def on_trial_result(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> Any:
        if "rung" not in result:
            return self.CONTINUE
        point = json.dumps(trial.config["point"] | {"seed": None})
        by_point = self._scores[result["rung"]]
        is_first_seed = point not in by_point
        by_point.setdefault(point, []).append(result["score"])
        rivals = [np.mean(scores) for other, scores in by_point.items() if other != point]
        if is_first_seed and len(rivals) >= _LEAST_RIVALS and result["score"] < np.median(rivals):
            self._stopped.add(point)
        return self.STOP if point in self._stopped else self.CONTINUE
