"""One step of `Agent.act` as an ONNX graph, with the belief as explicit state. docs/deployment.md lists its inputs."""

from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from gdr_rllib.beliefs.estimator import Estimator
from gdr_rllib.beliefs.filter import LEAST_TRUST, MOST_TRUST, SMALLEST_LIKELIHOOD
from gdr_rllib.deploy.agent_state import AgentState
from gdr_rllib.networks.frozen_network import NORM_EPSILON, FrozenMlp
from gdr_rllib.spaces import DiscreteActions

_OPSET, _IR_VERSION = 18, 8
_LAST_AXIS = np.array([1])


class _Graph:
    """`graph.Add(a, b)` appends a node and gives its output's name. Arrays and floats become constants."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def __getattr__(self, operator: str) -> Callable[..., str]:
        def append(*inputs: Any, name: str | None = None, **attributes: Any) -> str:
            output = name or f"value_{len(self.nodes)}"
            self.nodes.append(helper.make_node(operator, list(map(self._named, inputs)), [output], **attributes))
            return output

        return append

    def columns(self, value: str, start: int, stop: int) -> str:
        return self.Slice(value, np.array([start]), np.array([stop]), _LAST_AXIS)

    def _named(self, value: Any) -> str:
        if isinstance(value, str):
            return value
        array = np.asarray(value)
        name = f"constant_{len(self.constants)}"
        self.constants.append(
            numpy_helper.from_array(array.astype(np.float32 if array.dtype.kind == "f" else np.int64), name)
        )
        return name


def agent_graph(agent: AgentState, estimator: Estimator) -> onnx.ModelProto:
    graph, groups = _Graph(), len(agent.groups)
    states, actions = agent.spaces.observations.size, agent.spaces.actions
    widths = {
        "observation": states,
        "belief_state": 2 * groups + 1,
        "history": states + actions.size + 1,
        "reward": 1,
        "likelihood": groups,
    }

    belief = _track(graph, _log_likelihood(graph, estimator, states, actions.size), groups, estimator.floor)
    outputs = _network(
        graph, agent.policy.network, graph.Concat("observation", graph.MatMul(belief, agent.view), axis=1)
    )
    if isinstance(actions, DiscreteActions):
        index = graph.ArgMax(outputs, axis=1, keepdims=0)
        graph.Gather(actions.table, index, name="action")
        features = graph.OneHot(index, np.array(actions.size), np.array([0.0, 1.0]))
        action = helper.make_tensor_value_info("action", onnx.TensorProto.INT64, ["batch", *actions.table.shape[1:]])
    else:
        scaled = graph.Tanh(graph.columns(outputs, 0, actions.size)) if agent.policy.head == "squashed" else outputs
        unclipped = graph.Add(graph.Mul(scaled, actions.half_range), actions.center)
        graph.Min(graph.Max(unclipped, actions.low.ravel()), actions.high.ravel(), name="action")
        features = graph.Min(graph.Max(scaled, actions.scaled_low), actions.scaled_high)
        action = _floats("action", actions.size)
    started = graph.Max(graph.columns("history", states + actions.size, widths["history"]), 1.0)
    graph.Concat("observation", features, started, axis=1, name="next_history")

    results = [
        action,
        _floats("belief", groups),
        *(_floats(f"next_{name}", widths[name]) for name in ("belief_state", "history")),
    ]
    body = helper.make_graph(
        graph.nodes, "gdr_agent", [_floats(*entry) for entry in widths.items()], results, graph.constants
    )
    model = helper.make_model(
        body, producer_name="gdr_rllib", opset_imports=[helper.make_opsetid("", _OPSET)], ir_version=_IR_VERSION
    )
    onnx.checker.check_model(model, full_check=True)
    return model


def _floats(name: str, width: int) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["batch", width])


def _network(graph: _Graph, network: FrozenMlp, inputs: str) -> str:
    values = graph.Div(graph.Sub(inputs, network.input_mean), network.input_scale)
    for weight, bias, *affine in network.hidden:
        values = graph.Gemm(values, weight, bias)
        if affine:
            values = graph.LayerNormalization(values, *affine, epsilon=NORM_EPSILON)
        values = graph.Relu(values) if network.shape.activation == "relu" else graph.Tanh(values)
    return graph.Gemm(values, network.output_weight, network.output_bias, transB=1)


def _log_likelihood(graph: _Graph, estimator: Estimator, states: int, actions: int) -> str:
    """`Estimator.log_likelihood`; 0 on an episode's first step."""
    unknown = graph.IsNaN("reward")
    known = graph.Where(unknown, 0.0, float(estimator.uses_reward))
    reward = graph.Mul(graph.Where(unknown, 0.0, "reward"), known)
    change = graph.Sub("observation", graph.columns("history", 0, states))
    features = graph.Concat(graph.columns("history", 0, states + actions), change, reward, known, axis=1)
    weight = graph.Where(graph.Greater(known, 0.0), estimator.weight_with_reward, estimator.weight_without_reward)
    started = graph.columns("history", states + actions, states + actions + 1)
    return graph.Mul(_network(graph, estimator.network, features), graph.Mul(weight, started))


def _track(graph: _Graph, log_likelihood: str, groups: int, floor: float) -> str:
    """`BeliefTracker.update` and `BeliefTracker.belief`."""

    def prior(start: int) -> str:
        return graph.Add(graph.Mul(graph.columns("belief_state", start, start + groups), 1 - floor), floor / groups)

    def posterior(before: str, likelihood: str) -> tuple[str, str]:
        joint = graph.Mul(before, likelihood)
        evidence = graph.ReduceSum(joint, _LAST_AXIS)
        return graph.Div(joint, evidence), evidence

    learned = graph.Exp(graph.Sub(log_likelihood, graph.ReduceMax(log_likelihood, _LAST_AXIS)))
    hint = graph.Max(graph.Div("likelihood", graph.ReduceMax("likelihood", _LAST_AXIS)), SMALLEST_LIKELIHOOD)
    own, own_evidence = posterior(prior(0), learned)
    hinted, hinted_evidence = posterior(graph.Max(posterior(prior(groups), hint)[0], SMALLEST_LIKELIHOOD), learned)
    trust = graph.Add(
        graph.columns("belief_state", 2 * groups, 2 * groups + 1), graph.Log(graph.Div(hinted_evidence, own_evidence))
    )
    trust = graph.Clip(trust, LEAST_TRUST, MOST_TRUST)
    graph.Concat(own, hinted, trust, axis=1, name="next_belief_state")
    return graph.Add(own, graph.Mul(graph.Sub(hinted, own), graph.Sigmoid(trust)), name="belief")
