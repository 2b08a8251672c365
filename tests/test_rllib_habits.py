"""What an RLlib user does out of habit either works or is refused."""

import contextlib
import io

import numpy as np
import pytest
import torch
from helpers import built, config_of, guess, learner_of, run_to_end, weights_after
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.rllib.core.rl_module.default_model_config import DefaultModelConfig
from ray.rllib.core.rl_module.rl_module import RLModuleSpec
from ray.rllib.core.rl_module.torch import TorchRLModule
from ray.rllib.utils.spaces.space_utils import unsquash_action

from gdr_rllib import GDRDQNLearner, GDRDQNModule, InputError
from gdr_rllib.algorithms.support import STOCK_SETTINGS
from gdr_rllib.deploy.session import open_graph

pytestmark = pytest.mark.usefixtures("ray_running")
every_algorithm = pytest.mark.parametrize("algorithm", ["dqn", "sac", "ppo"])


@pytest.mark.parametrize("runners", [0, 1])
def test_callbacks_see_episodes_and_evaluations_and_their_metrics_are_reported(runners):
    class Watching(RLlibCallback):
        def on_algorithm_init(self, *, algorithm, **_):
            self.seen = [type(algorithm.get_module()).__name__]

        def on_episode_start(self, *, episode, **_):
            episode.custom_data["steps"] = 0

        def on_episode_step(self, *, episode, **_):
            episode.custom_data["steps"] += 1

        def on_episode_end(self, *, episode, metrics_logger, env, env_index, **_):
            assert env.envs[env_index].unwrapped.target == episode.get_infos(-1)["group"]
            assert episode.get_return() == sum(
                action - 5 == episode.get_infos(0)["group"] for action in episode.get_actions()
            )
            metrics_logger.log_value("counted_steps", episode.custom_data["steps"])
            metrics_logger.log_value("ended", 1, reduce="sum")

        def on_evaluate_start(self, **_):
            self.seen.append("start")

        def on_evaluate_end(self, *, evaluation_metrics, **_):
            self.seen.append(evaluation_metrics["env_runners"]["num_episodes"])

    config = config_of(guess(steps=2048, pretrain_steps=0)).callbacks(Watching).env_runners(num_env_runners=runners)
    with built(config.evaluation(evaluation_interval=1, evaluation_duration=3)) as algorithm:
        results = run_to_end(algorithm)
        assert algorithm.callbacks[0].seen == ["GDRDQNModule", "start", 3, "start", 3]
    assert [result["env_runners"]["ended"] for result in results] == [8 * 12, 8 * 13]
    assert [result["evaluation"]["env_runners"]["ended"] for result in results] == [3, 3]
    assert results[-1]["env_runners"]["counted_steps"] == 10 and "episode_return_mean" in results[-1]["env_runners"]


@every_algorithm
def test_a_learner_class_changes_the_loss_and_logs_its_own_metrics(algorithm):
    config = config_of(guess(algorithm, training={"lr": 0.03}))

    class Shrinking(config.learner_class):
        def compute_loss_for_module(self, *, module_id, **arguments):
            size = self.module[module_id].policy.network.output.weight.square().sum()
            self.terms["size"] = size
            self.metrics.log_value((module_id, "calls"), 1, reduce="lifetime_sum")
            return super().compute_loss_for_module(module_id=module_id, **arguments) + 1e4 * size

    plain = np.abs(weights_after(config, "policy.network.output.weight")).mean()
    with built(config.learners(learner_class=Shrinking)) as trained:
        logged = run_to_end(trained)[-1]["learners"]["default_policy"]
        assert trained.get_module().policy.network.output.weight.abs().mean() < plain / 20
        assert logged["calls"] == trained.progress.updates and logged["size"] < 1e-3


@pytest.fixture(scope="module")
def good_weights(ray_running):
    with built(guess(steps=2048)) as trained:
        run_to_end(trained)
        return trained.get_weights()


WAYS_IN = {
    "algorithm": lambda algorithm, weights: algorithm.set_weights(weights),
    "learner group": lambda algorithm, weights: algorithm.learner_group.set_weights(weights),
    "module": lambda algorithm, weights: algorithm.get_module().set_state(weights["default_policy"]),
}


@pytest.mark.parametrize("learners", [0, 1])
def test_weights_copied_in_are_the_ones_that_play_and_are_exported(good_weights, learners):
    with built(guess(seed=1, training={"lr": 1e-9}, resources={"learners": learners})) as algorithm:
        untrained = algorithm.get_weights()
        for copy_in in WAYS_IN.values():
            copy_in(algorithm, untrained)
            assert algorithm.evaluate()["env_runners"]["episode_return_mean"] < 8
            copy_in(algorithm, good_weights)
            assert algorithm.evaluate()["env_runners"]["episode_return_mean"] > 8
        assert run_to_end(algorithm)[-1]["env_runners"]["episode_return_mean"] > 8
        algorithm.set_weights(untrained)
        exported = algorithm.agent_state(with_estimator=True).policy["network.output.weight"]
        np.testing.assert_array_equal(exported, untrained["default_policy"]["policy.network.output.weight"])
        with pytest.raises(InputError, match="do not fit"):
            algorithm.set_weights({"default_policy": {"encoder.weight": np.zeros(3)}})


@every_algorithm
@pytest.mark.filterwarnings("ignore")
def test_the_modules_distribution_and_its_onnx_export_give_its_own_actions(algorithm):
    module = learner_of(guess(algorithm, env_kwargs={"continuous": algorithm != "dqn"})).networks
    rows = 30 * torch.randn(50, 3, generator=torch.Generator().manual_seed(0))
    outputs = module.forward_inference({"obs": rows})
    best = module.get_inference_action_dist_cls().from_logits(outputs["action_dist_inputs"]).to_deterministic().sample()
    in_env_units = 5 + best if algorithm == "dqn" else unsquash_action(best.detach().numpy(), module.action_space)
    np.testing.assert_allclose(in_env_units, outputs["actions"], atol=1e-4)

    file = io.BytesIO()
    torch.onnx.export(module, ({"obs": rows[:1]}, {}), file, dynamo=False, input_names=["obs"])
    session = open_graph(file.getvalue())
    exported = np.concatenate([session.run(None, {"obs": row[None].numpy()})[0] for row in rows])
    np.testing.assert_allclose(exported, outputs["actions"], atol=1e-4)
    assert len(np.unique(exported)) > 1


def test_rates_follow_their_schedules():
    config = config_of(guess("ppo")).training(lr=[[0, 1e-3], [1024, 2e-3]], entropy_coeff=[[0, 0.4], [512, 0]])
    with built(config.reporting(min_sample_timesteps_per_iteration=1)) as algorithm:
        rates = [
            algorithm.train()
            and algorithm.on_learner(lambda own: [own.optimizers["actor"].rate.item(), own.entropy_coeff.item()])
            for _ in range(4)
        ]
    np.testing.assert_allclose(rates, [[1e-3, 0.4], [1.25e-3, 0.2], [1.5e-3, 0], [1.75e-3, 0]], rtol=1e-6)


def test_rllibs_model_config_sets_the_layers():
    config = config_of(guess()).rl_module(model_config=DefaultModelConfig(fcnet_hiddens=[7]))
    assert config.resolved().training.hidden == (7,)


class OwnGradients(GDRDQNLearner):
    def compute_gradients(self, loss_per_module, **_):
        return {}


class OwnForward(GDRDQNModule):
    def _forward_exploration(self, batch, **_):
        return {}


class OnCreation(RLlibCallback):
    def on_environment_created(self, **_):
        pass


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda config: config.learners(learner_class=OwnGradients), "compute_gradients would never be called"),
        (lambda config: config.learners(learner_class=dict), "subclass of gdr_rllib.GDRDQNLearner"),
        (lambda config: config.rl_module(rl_module_spec=RLModuleSpec(OwnForward)), "override make_encoder"),
        (
            lambda config: config.rl_module(rl_module_spec=RLModuleSpec(TorchRLModule)),
            "subclass of gdr_rllib.GDRDQNModule",
        ),
        (lambda config: config.rl_module(model_config={"use_lstm": True}), "use_lstm is read by no network"),
        (lambda config: config.callbacks(OnCreation), "never calls the callback on_environment_created"),
        (lambda config: config.evaluation(evaluation_duration="auto"), "a number of episodes"),
        (lambda config: config.training(clip_param=0.1), "clip_range is not a setting of dqn"),
        (lambda config: config.training(lr=[[5, 1e-3]]), "start at 0"),
    ],
)
def test_what_would_be_ignored_is_refused(change, message):
    with pytest.raises(InputError, match=message):
        change(config_of(guess())).validate()


def test_every_other_setting_of_rllibs_is_refused():
    config, accepted = config_of(guess()), set()
    for name in vars(AlgorithmConfig()).keys() - STOCK_SETTINGS:
        changed = config.copy(copy_frozen=False)
        vars(changed)[name] = "changed"
        with contextlib.suppress(InputError):
            changed.validate()
            accepted.add(name)
    assert accepted == {"in_evaluation"}  # RLlib's own mark on a copy that it derives
