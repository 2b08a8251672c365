import pytest

from gdr_rllib import InputError, load_experiment
from gdr_rllib.config.loading import parse_assignments, preset_names
from gdr_rllib.workflows.run_folder import stored_form

CLEAN = """env: Pendulum-v1
algorithm: sac
steps: 300000
tasks:
  moon: {g: 1.6}
  mars: {g: 3.7}
  earth: {g: 9.8}
groups:
  low: {moon: 0.5, mars: 0.5}
  high: {mars: 0.2, earth: 0.8}
training:
  lr: 0.0001
"""


@pytest.fixture
def load(tmp_path):
    def from_text(text, encoding="utf-8"):
        (tmp_path / "mine.yaml").write_bytes(text.encode(encoding))
        return load_experiment(tmp_path / "mine.yaml")

    return from_text


@pytest.mark.parametrize(
    ("typed", "clean"),
    [
        ("\ufeffenv", "env"),
        ("\r\n", "\n"),
        ("1e-4", "0.0001"),
        ("3e5", "300000"),
        ("300_000", "300000"),
        ("0300000", "300000"),
        ("SAC", "sac"),
        ("steps: '300000'\nxi: '0.1'", "steps: 300000"),
        ("{moon: 1/2, mars: 50%}", "{moon: 0.5, mars: 0.5}"),
        ("g: 16e-1", "g: 1.6"),
    ],
)
def test_a_file_as_typed_equals_the_clean_one(load, typed, clean):
    assert load(CLEAN.replace(clean, typed)) == load(CLEAN)


def test_utf_16_as_powershell_writes_it(load):
    assert load(CLEAN, "utf-16") == load(CLEAN)


@pytest.mark.parametrize("name", ["on", "no", "0", "007", "1.10", "null", "1e3", "2027-01-02", "élan", "$x_1$"])
def test_names_stay_as_written_and_survive_being_stored(load, name):
    for text in (CLEAN, CLEAN.replace("{moon: 0.5, mars: 0.5}", "[moon, mars]")):
        experiment = load(text.replace("moon", name).replace("low", name))
        assert name in experiment.tasks and name in experiment.groups
        assert load(stored_form(experiment)).document() == experiment.document()


def test_composed_and_decomposed_accents_are_one_name(load):
    assert "élan" in load(CLEAN.replace("moon", "e\u0301lan", 1).replace("moon", "élan")).groups["low"]


@pytest.mark.parametrize(
    "weights", ["{moon: 0.33, mars: 0.33, earth: 0.33}", "{moon: 1, mars: 1, earth: 1}", "[moon, mars, earth]"]
)
def test_thirds(load, weights):
    assert load(CLEAN.replace("{moon: 0.5, mars: 0.5}", weights)).task_model().task_weights[0] == pytest.approx(
        [1 / 3] * 3
    )


@pytest.mark.parametrize(
    ("clean", "typed", "message"),
    [
        ("steps:", "stpes:", "unknown key stpes .*'steps'"),
        ("  lr:", "  batchsize: 1\n  lr:", "unknown key training.batchsize .*'batch_size'"),
        ("algorithm: sac", "algorithm: td3", "algorithm: must be 'dqn', 'sac' or 'ppo', not 'td3'$"),
        ("algorithm: sac\n", "", "algorithm is missing$"),
        ("  mars: {g", "  moon: {g", "line 6: tasks.moon is repeated"),
        ("earth: 0.8", "erth: 0.8", "groups.high: unknown task 'erth' .*'earth'"),
        ("mars: 0.2", "mars: -0.2", "groups.high.mars: must be greater than or equal to 0"),
        ("earth: 0.8", "earth: 0.08", "groups.high: the weights sum to 0.28"),
        ("mars: 0.2, earth: 0.8", "mars: 0,2, earth: 0,8", "groups.high.2"),
        ("steps: 300000", "xi: 1.5", "xi: must be a number from 0 to 1"),
        ("steps: 300000", "xi: .nan", "xi: must be a number from 0 to 1"),
        ("steps: 300000", "steps: 300,000", "steps: must be a valid integer"),
        ("steps: 300000", "steps: yes", "steps: must be a number"),
        ("steps: 300000", "group_weights: {low: 1}", "no weight for group 'high'"),
        ("lr: 0.0001", "hidden: [100000]", "training.hidden.0: must be less than or equal to 8192"),
        ("env: ", "env:\xa0", "no-break space"),
        ("  lr", "\tlr", "line 12: .*tabs"),
        ("steps: 300000", "steps: !!python/object/apply:os.getpid []", "line 3"),
        ("steps: 300000", "loop: &a [*a]", "over the limit"),
    ],
)
def test_mistakes_name_the_file_and_the_key(load, clean, typed, message):
    with pytest.raises(InputError, match=f"mine.yaml.*{message}"):
        load(CLEAN.replace(clean, typed))


def test_another_encoding_gets_a_message(load):
    with pytest.raises(InputError, match="save it as UTF-8"):
        load(CLEAN.replace("moon", "élan"), "cp1252")


def test_overrides_reach_any_key_and_beat_an_algorithms_own_settings():
    overrides = parse_assignments(["algorithm=PPO", "training.hidden=[8, 8]", "tasks.normal-3.side_engine_power=1e0"])
    experiment = load_experiment("lunar-lander", overrides)
    assert (experiment.training.hidden, experiment.training.activation) == ((8, 8), "tanh")
    assert experiment.tasks["normal-3"] == {"side_engine_power": 1.0}
    assert experiment.steps > load_experiment("lunar-lander").steps


def test_each_paper_preset_has_its_tuned_twins_tasks_and_its_tables_values():
    assert len(preset_names()) == 6
    printed = {
        "lunar-lander": (0.95, 0.01, 0.4, 0.02, 50),
        "half-cheetah": (0.99, 0.001, 0.2, 0.02, 50),
        "football": (0.997, 0.00012, 0.2, 0.1, 10),
    }
    for name, values in printed.items():
        tuned, paper = load_experiment(name), load_experiment(f"{name}-paper")
        assert (tuned.env, tuned.tasks, tuned.groups) == (paper.env, paper.tasks, paper.groups)
        assert (paper.training.gamma, paper.training.lr, paper.xi, paper.attack.step_size, paper.attack.steps) == values
        assert paper.attack.search == "sign" and tuned.xi >= 0.1
