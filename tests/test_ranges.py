"""Drawn values, groups cut from them, and held-out tests."""

import time

import numpy as np
import pytest
from habit_envs import Puck
from helpers import ROOT, built, cart, config_of, guess, run_to_end
from scipy import stats
from test_docs import blocks

from gdr_rllib import InputError, load_experiment
from gdr_rllib.beliefs.kinds import BeliefSource
from gdr_rllib.config.conditions import Condition, conditions_of, read_tests, under, was_trained_on
from gdr_rllib.config.cutting import grid_shape
from gdr_rllib.config.ranges import drawn
from gdr_rllib.config.yaml_file import parse_yaml
from gdr_rllib.envs.inspection import inspect_environment
from gdr_rllib.envs.pool import TaskPool
from gdr_rllib.envs.settings import TaskSettings
from gdr_rllib.envs.trial import fingerprint
from gdr_rllib.sampling.hlmdp import LatentEnvs
from gdr_rllib.sampling.privileged import privileged_columns, privileged_values
from gdr_rllib.seeding import Stream, random_stream
from gdr_rllib.workflows.run_folder import stored_form

DISTURBED = {"sensor_noise": {"uniform": [0, 0.1]}, "action_delay": {"choice": [0, 2]}}


def read(text, env="HalfCheetah-v5"):
    return load_experiment(parse_yaml(f"{{env: '{env}', algorithm: ppo, {text}}}", source="test"))


def test_draws_have_their_distributions_and_are_independent():
    ranges = {"a": {"uniform": [2, 4]}, "b": [{"log_uniform": [0.01, 100]}], "c": {"choice": [0, 0, {"d": (1, 2)}]}}
    draws = [drawn(ranges, (), seed, {}) for seed in range(1500)]
    shares = [(draw["a"] - 2) / 2 for draw in draws], [np.log10(draw["b"][0]) / 4 + 0.5 for draw in draws]
    assert all(stats.kstest(share, "uniform").pvalue > 0.01 for share in shares)
    assert abs(np.corrcoef(*shares)[0, 1]) < 0.08
    assert np.mean([draw["c"] == {"d": (1, 2)} for draw in draws]) == pytest.approx(1 / 3, abs=0.04)


def test_a_test_replaces_one_value_and_moves_no_other_draw():
    experiment = read(f"faults: {DISTURBED}, tasks: {{a: {{faults: {{dead: 0, weak: {{1: {{uniform: [0, 1]}}}}}}}}}}")
    overlay = {"faults": {"sensor_noise": 0, "dead": [2, 3], "weak": {4: 0}}}
    trained, tested = TaskSettings(experiment), TaskSettings(under(experiment, Condition("t", overlay=overlay)))
    for seed in range(10):
        expected = dict(trained.draw(0, seed).phases[0].faults)
        del expected["sensor_noise"]
        assert tested.draw(0, seed).phases[0].faults == expected | {"dead": [2, 3], "weak": expected["weak"] | {4: 0}}


def test_ranges_take_nothing_from_an_episodes_own_stream():
    plain, ranged = (
        LatentEnvs(TaskPool(load_experiment(cart(faults=faults))), BeliefSource("simulated"), size=1)
        for faults in ({}, {"action_delay": {"choice": [0, 1]}})
    )
    streams = [random_stream(0, Stream.CHECKS) for _ in range(2)]
    plain.begin(0, streams[0])
    ranged.begin(0, streams[1])
    assert plain.states == ranged.states and streams[0].random() == streams[1].random()


def test_a_number_of_groups_cuts_a_grid_that_can_be_stored():
    experiment = read(
        "groups: 6, faults: {push: {uniform: [0, 1]}},"
        "tasks: {a: {faults: {weak: {0: {uniform: [0, 0.9]}}, mass: {log_uniform: [0.5, 2]}}}}"
    )
    assert list(experiment.groups)[:3] == [
        *("weak.0 0 to 0.3, mass 0.5 to 1", "weak.0 0 to 0.3, mass 1 to 2", "weak.0 0.3 to 0.6, mass 0.5 to 1")
    ]
    last = list(experiment.tasks.values())[-1]["faults"]
    assert last["weak"][0]["uniform"] + last["mass"]["log_uniform"] == pytest.approx([0.6, 0.9, 1, 2])
    assert (experiment.task_model().task_weights == np.eye(6)).all()
    assert load_experiment(parse_yaml(stored_form(experiment), source="run")).document() == experiment.document()
    assert [grid_shape(*case) for case in ((9, 2), (72, 2), (12, 3), (5, 2))] == [[3, 3], [9, 8], [3, 2, 2], [5, 1]]


def test_the_lander_draws_wind_and_gravity_without_a_rebuild():
    pool = TaskPool(
        read(
            "tasks: {a: {enable_wind: {choice: [true, false]}, wind_power: {uniform: [0, 20]},"
            "gravity: {uniform: [-14, -5]}, side_engine_power: {log_uniform: [1, 9]}}}",
            env="gdr_rllib.envs.lander:make",
        )
    )
    used, plays = set(), set()
    for seed in range(6):
        instance = pool.acquire(0, seed)
        used.add(id(instance))
        plays.add(play := fingerprint(instance.env, pool.spaces, 100))
        assert play == fingerprint(pool.build(0, seed).env, pool.spaces, 100)
        pool.release(instance)
    assert len(used) == 1 and len(plays) == 6


@pytest.mark.parametrize(("kind", "most_open"), [("uniform", 1), ("choice", 2)])
def test_an_environment_that_cannot_switch_is_rebuilt_and_closed(kind, most_open):
    still_open = set()

    class Counted(Puck):
        def __init__(self, push):
            super().__init__(push)
            still_open.add(self)

        def close(self):
            still_open.remove(self)

    pool = TaskPool(load_experiment({"env": Counted, "algorithm": "ppo", "tasks": {"a": {"push": {kind: [1, 2]}}}}))
    for seed in range(30):
        instance = pool.acquire(0, seed)
        assert instance.env.push == drawn({kind: [1, 2]}, ("push",), seed, {})
        pool.release(instance)
    assert len(still_open) == most_open


def test_the_critic_is_told_the_draws_and_the_queue():
    tasks = {"forward": {"gain": {"log_uniform": [1, 4]}}, "backward": {"faults": {"dead": {"choice": [0, []]}}}}
    experiment = load_experiment(cart(method="gdr-live", faults=DISTURBED, tasks=tasks))
    pool = TaskPool(experiment)
    names, envs = privileged_columns(experiment, pool.spaces), LatentEnvs(pool, BeliefSource("exact"), size=12)
    assert names == [
        *("group normal", "group reversed", "faults.action_delay", "faults.dead = 0", "faults.sensor_noise", "gain"),
        *("action 0 queued 1 ago", "action 0 queued 2 ago"),
    ]
    for row in range(12):
        envs.begin(row, np.random.default_rng(row))
    for action in (0.1, 0.2, 0.3):
        envs.step(np.full((12, 1), action, np.float32), np.arange(12))
    assert {0.3, 0} == {round(float(value), 3) for value in privileged_values(envs)[:, -2]}
    for row, values in enumerate(privileged_values(envs)):
        setting = envs.instances[row].setting
        faults, gain = setting.phases[0].faults, setting.arguments.get("gain", 2)
        is_late = "action_delay" in faults
        draws = [2 * is_late - 1, 2 * ("dead" in faults) - 1, 20 * faults["sensor_noise"] - 1, np.log2(gain) - 1]
        assert values[2:] == pytest.approx([*draws, 0.3 * is_late, 0.2 * is_late], abs=1e-6)


def test_a_restored_run_goes_on_exactly_with_ranges_noise_and_wrappers(ray_running):
    faults = DISTURBED | {"action_noise": 0.1, "sensor_dropout": 0.1, "onset": {"uniform": [0, 5]}}
    document = guess("ppo", env="tiny_envs:Cart", method="gdr-live", steps=768, groups=2, alarm={"episodes": 0})
    document |= {"tasks": {"a": {"gain": {"uniform": [-1, 1]}}}, "estimator": {"steps": 200, "updates": 2}}
    document["training"] |= {"compile": False, "epochs": 1}
    wrappers = [{"class": "gymnasium.wrappers:ClipReward", "min_reward": -0.5}]
    config = config_of(document).environment(faults=faults, wrappers=wrappers)
    with built(config) as first, built(config) as second:
        assert first.experiment.faults == faults and first.experiment.wrappers == wrappers
        first.train()
        assert min(first.env_runner.collector.envs.lengths) > 0 and not first.finished
        second.set_state(first.get_state())
        run_to_end(first)
        run_to_end(second)
        np.testing.assert_equal(*(own.get_state()["learner"]["networks"] for own in (first, second)))


def test_sweeps_make_a_grid_from_either_kind_of_file(tmp_path):
    test = "{grid: {wrong_belief: true, gain: {sweep: [1, 2]}, faults: {weak: {0: {sweep: [0.1, 0.2, 0.3]}}}}}"
    for text in (test, f"tests: {test}"):
        (tmp_path / "tests.yaml").write_text(text)
        conditions = conditions_of(read_tests(tmp_path / "tests.yaml"))
        point, overlay = {"gain": 1, "faults.weak.0": 0.2}, {"gain": 1, "faults": {"weak": {0: 0.2}}}
        assert len(conditions) == 6 and conditions[1] == Condition("grid", point, overlay, wrong_belief=True)


@pytest.mark.parametrize(
    ("overlay", "inside"),
    [
        ("{faults: {sensor_noise: 0, action_delay: 0}}", True),
        ("{faults: {sensor_noise: 0.1, action_delay: 2}}", True),
        ("{faults: {sensor_noise: 0.11}}", False),
        ("{faults: {action_delay: 1}}", False),
        ("{faults: {dead: [1], mass: {torso: 1.5}}}", True),
        ("{faults: {dead: [0, 1]}}", False),
        ("{faults: {dead: 2, mass: {torso: 1.5}}}", False),
        ("{faults: {push: 0, mass: 1}}", True),
        ("{faults: {push: 1}}", False),
        ("{ctrl_cost_weight: 0.2}", False),
    ],
)
def test_what_lay_inside_training(overlay, inside):
    experiment = read(
        f"faults: {DISTURBED}, tests: {{t: {overlay}}},"
        "tasks: {a: {faults: {dead: {choice: [0, 1]}, mass: {torso: {uniform: [1, 2]}}}}, b: {faults: {dead: 2}}}"
    )
    assert was_trained_on(experiment, *conditions_of(experiment.tests)) == inside


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("tasks: {a: {x: {uniform: [2, 1]}}}", r"tasks.a.x: the range \[2, 1\] is reversed"),
        ("tasks: {a: {x: [{log_uniform: [0, 1]}]}}", "tasks.a.x.0: log_uniform needs positive"),
        ("tasks: {a: {x: {uniform: [0, .inf]}}}", "two finite numbers"),
        ("tasks: {a: {x: {choice: []}}}", "choice needs a list"),
        ("tasks: {a: {x: {sweep: [1]}}}", "a sweep belongs in a test"),
        ("faults: {sensor_dropout: {uniform: [0, 2]}}", "sensor_dropout must be a chance"),
        ("faults: {mass: {torso: {uniform: [0, 2]}}}", "mass must be a positive"),
        ("faults: {action_delay: {uniform: [0, 2]}}", "would draw fractions"),
        ("faults: {sensor_nois: 1}", "did you mean 'sensor_noise'"),
        ("faults: {weak: {bthig: {uniform: [0, 1]}}, onset: 500}", "did you mean 'bthigh'"),
        ("faults: {dead: {choice: [0, 0, 6]}}", "no actuator 6"),
        ("faults: {stuck: {0: {uniform: [0, 2]}}}", "outside its actuator's -1 to 1"),
        ("tasks: {a: {faults: {onset: 5}}}", "it has none"),
        ("groups: 4", "needs a task with a uniform"),
        ("groups: 1000000000", "not from 1 to 256"),
        ("wrappers: [{class: 'a:B', x: {choice: [1]}}]", "cannot be ranges"),
        ("wrappers: ['gymnasium.wrappers:TimeLimit']", "wrappers: .*TimeLimit raised TypeError"),
        ("tests: {t: {faults: {dead: {sweep: [0, knee]}}}}", "tests.t, over tasks.a: there is no actuator 'knee'"),
        ("tests: {t: {gravity: 1}}", "tests.t, .*gravity"),
        ("tests: {t: {exclude_current_positions_from_observation: false}}", "tests.t, .*its spaces"),
        ("tests: {t: {wrong_belief: true}}", "only one group"),
        ("tests: {t: {wrong_belief: 1}}", "true or false"),
        ("tests: {t: {a: &s {sweep: [1]}, b: *s, c: *s}}", "3 sweeps"),
        (f"tests: {{t: {{a: &s {{sweep: {[*range(21)]}}}, b: *s}}}}", "441 points; the limit is 400"),
    ],
)
def test_a_mistake_is_refused_before_training(text, message):
    with pytest.raises(InputError, match=message):
        inspect_environment(read(text if "tasks:" in text else f"tasks: {{a: {{}}}}, {text}"))


def test_a_full_grid_is_checked_without_playing_every_point():
    sweep = {"sweep": np.linspace(0.1, 2, 20).tolist()}
    start = time.process_time()
    inspect_environment(read(f"tasks: {{a: {{}}}}, tests: {{t: {{faults: {{mass: {sweep}, friction: {sweep}}}}}}}"))
    assert time.process_time() - start < 3


def test_the_manuals_examples_pass_the_checks():
    for block in blocks(ROOT / "docs/faults.md", "yaml"):
        assert inspect_environment(load_experiment(parse_yaml(block, source="faults.md"))).warnings == []
