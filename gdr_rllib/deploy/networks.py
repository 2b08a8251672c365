"""A stored agent's torch modules."""

from typing import Any

from gdr_rllib.beliefs.estimator import Estimator
from gdr_rllib.deploy.agent_file import AgentFile
from gdr_rllib.errors import InputError
from gdr_rllib.networks.network import load_weights, seeded
from gdr_rllib.networks.policy import Architecture, NetworkFactory, Policy


def agent_networks(agent: AgentFile, *, encoder: Any) -> tuple[Policy, Estimator | None]:
    """An agent's file names no code, so any `encoder` comes from its run's experiment."""
    if agent.architecture is None:
        raise InputError("this agent has an RLModule's own networks, which only its graph can run")
    with seeded(0):
        policy = NetworkFactory(Architecture(**agent.architecture, encoder=encoder), agent.spaces).make_policy()
    try:
        load_weights(policy, agent.policy)
    except RuntimeError as error:
        raise InputError(f"training.encoder is not the one that this agent was trained with: {error}") from None
    return policy, None if agent.estimator is None else Estimator.from_state(agent.estimator, policy)
