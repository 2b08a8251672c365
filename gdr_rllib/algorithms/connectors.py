"""The adversary as learner connectors. Both run last in the pipeline, on tensors."""

from collections.abc import Callable
from typing import Any

from ray.rllib.connectors.connector_v2 import ConnectorV2
from ray.rllib.core.columns import Columns
from torch import Tensor

from gdr_rllib.algorithms.advantages import robust_advantages
from gdr_rllib.robust.adversary import Adversary, Attack, Probe

ATTACK = "attack"  # the key in `shared_data` under which a connector leaves its `Attack`

# probe_for(module, observations) gives the value that the adversary lowers, for that batch.
ProbeFactory = Callable[[Any, Tensor], Probe]


class _AdversaryConnector(ConnectorV2):
    attacked_column: str

    def __init__(self, adversary: Adversary, probe_for: ProbeFactory) -> None:
        super().__init__()
        self.adversary, self.probe_for = adversary, probe_for

    def __call__(
        self, *, rl_module: Any, batch: dict[str, Any], shared_data: Any = None, metrics: Any = None, **_: Any
    ) -> Any:
        for module_id, columns in batch.items():
            observations = columns[self.attacked_column]
            attack = self.adversary.attack(self.probe_for(rl_module[module_id], observations), observations)
            self.write(columns, attack)
            if shared_data is not None:
                shared_data[ATTACK] = attack
            if metrics is not None:
                metrics.log_value((module_id, "value_drop"), attack.value_drop.mean().item(), window=1)
        return batch

    def write(self, columns: dict[str, Tensor], attack: Attack) -> None:
        raise NotImplementedError


class WorstCaseBelief(_AdversaryConnector):
    """Swaps each next observation for its worst case. DQN and SAC read that column only for their target."""

    attacked_column = Columns.NEXT_OBS

    def write(self, columns: dict[str, Tensor], attack: Attack) -> None:
        columns[Columns.NEXT_OBS] = attack.inputs


class RobustAdvantage(_AdversaryConnector):
    """Writes PPO's advantages: value target less value less R_drop, standardised over real steps."""

    attacked_column = Columns.OBS

    def write(self, columns: dict[str, Tensor], attack: Attack) -> None:
        advantages = columns[Columns.VALUE_TARGETS] - attack.nominal_value
        columns[Columns.ADVANTAGES] = robust_advantages(advantages, attack.value_drop, columns.get(Columns.LOSS_MASK))
