"""`practice` must find the worst corner of the ranges, train there, and bias nothing else."""

import numpy as np
import pytest
import torch
from helpers import built, cart, guess, run_to_end
from hypothesis import given
from hypothesis import strategies as st

import gdr_rllib
from gdr_rllib.errors import InputError
from gdr_rllib.robust.practice import Case, RecentCases
from gdr_rllib.sampling.episodes import Play
from gdr_rllib.seeding import Stream


@given(seed=st.integers(0, 2**31), shares=st.dictionaries(st.text(), st.floats(0, 1), max_size=5))
def test_a_nudged_case_stays_in_its_task_and_its_intervals(seed, shares):
    nudged = Case(1, 2, 3, shares).nudged(np.random.default_rng(seed))
    assert nudged[:3] == (1, 2, 3) and nudged.shares.keys() == shares.keys()
    assert all(0 <= share <= 1 for share in nudged.shares.values())


def test_the_search_finds_the_worst_corner_and_follows_it_when_it_moves():
    rng, recent = np.random.default_rng(0), RecentCases()
    for corner in ([1, 0], [0, 1]):
        for _ in range(40):
            fresh = [Case(0, 0, 0, {"a": rng.random(), "b": rng.random()}) for _ in range(4)]
            practised = [case.nudged(rng) for case in four_of(recent.hardest(), rng)]
            played = [*fresh, *practised]
            recent.add([(case, np.abs(np.subtract([*case.shares.values()], corner)).sum()) for case in played])
        assert np.mean([[*case.shares.values()] for case in recent.hardest()], 0) == pytest.approx(corner, abs=0.1)


def test_the_search_finds_a_small_failing_corner_that_nothing_points_to():
    """A plain draw meets it once in 10,000 episodes."""
    for seed in range(20):
        rng, recent = np.random.default_rng(seed), RecentCases()
        for _ in range(30):
            fresh = [Case(0, 0, 0, {"a": rng.random(), "b": rng.random()}) for _ in range(4)]
            practised = [case.nudged(rng) for case in four_of(recent.hardest(), rng)]
            recent.add([(case, float(max(case.shares.values()) > 0.01)) for case in [*fresh, *practised]])
        assert all(max(case.shares.values()) <= 0.01 for case in recent.hardest())


def four_of(cases, rng):
    return [cases[place] for place in rng.integers(len(cases), size=4)] if cases else []


@pytest.mark.parametrize("algorithm", ["dqn", "ppo"])
@pytest.mark.parametrize(("practice", "gambles"), [(0, True), (0.75, False)])
def test_the_exported_agent_gives_up_return_to_raise_its_worst_case(algorithm, practice, gambles, tmp_path):
    """The gamble is worth 6 on average and 0 at worst, against a sure 4."""
    training = {"updates_per_step": 0.06, "epochs": 4, "rollout_length": 8, "replay_size": 4000}
    document = guess(algorithm, method="no-belief", practice=practice, steps=6000, training=training) | {
        "env": "tiny_envs:Gamble",
        "tasks": {"zero": {"prize": 0}, "one": {"prize": 12}},
    }
    gdr_rllib.train(document, tmp_path / "run")
    assert (gdr_rllib.Agent.load(tmp_path / "run").act(0) > 0) == gambles


def test_practice_takes_its_share_of_the_steps_and_stays_out_of_the_means():
    """Nothing is learned, and the return falls as the target moves away from every action."""
    tasks, unlearning = {"any": {"target": {"uniform": [1, 101]}}}, {"learning_starts": 7900, "n_step": 1}
    document = guess(tasks=tasks, groups=None, practice=0.5, steps=8000, training=unlearning)
    with built(document) as algorithm:
        mean = run_to_end(algorithm)[-1]["env_runners"]["episode_return_mean"]
        rewards = algorithm.on_learner(lambda learner: learner.replay.at(torch.arange(4000, 8000)).rewards)
        targets = [case.shares["target"] for case in algorithm.recent_cases.hardest()]
    assert mean == pytest.approx(-495, abs=100)
    assert min(targets) > 0.9
    assert float((rewards < 0.72 * rewards.min()).float().mean()) == pytest.approx(0.5 + 0.5 * 0.28, abs=0.1)


def test_validation_plays_every_corner_of_the_ranges():
    tasks = {"any": {"target": {"uniform": [2, 5]}, "scale": {"log_uniform": [1, 10]}}}
    document = guess(tasks=tasks, groups=None, practice=0.5, env_kwargs={"length": 1})
    document["validation"] = {"count": 1, "episodes": 6}  # whose lowest quarter would hold two corners
    with built(document) as algorithm:
        algorithm.train()
        snapshot = algorithm.snapshot()
        source = algorithm.validator.training_belief(snapshot)
        played = algorithm.runners.play(snapshot, Play(source, 0, Stream.VALIDATION_EPISODES, at_corners=True), 4)
        drawn, score = algorithm.validator.outcome(snapshot, source), algorithm.validator.validate(snapshot)
    # Either action pays scale * (action + 1 - target), and the policy has learned to take 1.
    assert sorted(episode.score for episode in played) == pytest.approx([-30, -3, 0, 0])
    assert score == pytest.approx(0.5 * drawn.mean + 0.5 * -30)


def test_a_restored_run_goes_on_exactly_with_its_practised_episodes(tmp_path):
    document = cart(method="gdr-live", xi=0.3, practice=0.5, steps=3072, faults={"weak": {0: {"uniform": [0.2, 1]}}})
    with built(document) as first, built(document) as second:
        first.train()
        assert first.get_state()["collector"]["practised"]
        second.restore_from_path(first.save_to_path(tmp_path))
        for algorithm in (first, second):
            run_to_end(algorithm)
        np.testing.assert_equal(*(own.get_state()["learner"]["networks"] for own in (first, second)))


@pytest.mark.parametrize("practice", [0.01, 1])
def test_a_share_that_would_have_no_environment_or_all_of_them_is_refused(practice):
    with pytest.raises(InputError, match="at least one environment to practice"):
        gdr_rllib.load_experiment(guess(practice=practice))
