"""What a launcher's command, variables and YAML file mean. Nothing here connects to anything."""

import json
import logging
import re

import pytest
import yaml

from simapp.errors import UserError
from simapp.jobs.configure import configure
from simapp.jobs.launch import commands
from simapp.jobs.launch.commands import Launch, LauncherError, is_launch, read_launch
from simapp.jobs.launch.params import parse_params
from simapp.jobs.launch.plan import plan_job
from simapp.locations import Location

ONE_CAR = """\
WORLD_NAME: meadow
MODEL_S3_BUCKET: b
MODEL_S3_PREFIX: mine
METRICS_S3_BUCKET: b
METRICS_S3_OBJECT_KEY: mine/metrics.json
"""


def planned(content, kind="evaluation", **variables):
    launch = Launch(
        "run", f"{kind}.launch.py", {"YAML_S3_BUCKET": "b", "YAML_S3_PREFIX": "event"} | variables
    )
    return plan_job(
        launch, parse_params(content.encode() if isinstance(content, str) else content, "job.yaml")
    )


def kind_of(path):
    kinds = {"training": "distributed_training", "virtual": "virtual_event"}
    return kinds.get(re.split("[-.]", path.name)[0], "evaluation")


@pytest.fixture
def logged(caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("simapp"), "propagate", True)
    caplog.set_level(logging.INFO, "simapp")
    return caplog


def test_every_real_file_is_understood_however_it_is_saved(real):
    paths = sorted((real / "jobs").glob("*/*.yaml"))
    assert len(paths) == 17
    for path in paths:
        text = path.read_text()
        plan = planned(text, kind_of(path))
        assert plan.params.unknown == []
        words = r"\b([Tt]rue|[Ff]alse|last|TIME_TRIAL|Red|Blue|RACING|reinvent_base|box_obstacle)\b"
        for variant in (
            text.replace("\n", "\r\n").encode("utf-8-sig"),
            text.replace("\n", "\r\n").encode("utf-16"),
            re.sub(words, lambda word: word[0].swapcase(), text),
        ):
            again = planned(variant, kind_of(path))
            assert (again.settings, again.racers) == (plan.settings, plan.racers), path.name


def test_quoted_tagged_and_native_values_mean_what_their_launcher_meant(real):
    def meaning(name, *keys):
        path = real / "jobs" / name
        settings = planned(path.read_bytes(), kind_of(path)).settings
        return [getattr(settings, key) for key in keys]

    keys = "reverse_dir", "number_of_trials", "is_continuous", "off_track_penalty", "eval_checkpoint"
    assert meaning("drfc/evaluation-nothing-set.yaml", *keys) == [False, 5, True, 5, "last"]
    assert meaning("console/evaluation-2022.yaml", *keys) == [False, 3, False, 2, "best"]
    keys = "track_direction_clockwise", "object_positions"
    assert meaning("droa/submission-object-avoidance.yaml", *keys) == [True, ((0.25, 1), (0.6, -1))]
    assert meaning("drfc/training-nothing-set.yaml", "num_workers", "change_start_position") == [1, True]
    assert meaning("drfc/virtual-event.yaml", "race_duration", "event_location") == [180, "s3://b/event"]


def test_cars_go_by_position_and_an_empty_list_is_off(real):
    first, second = planned((real / "jobs/drfc/evaluation-head-to-model.yaml").read_bytes()).racers
    assert (first.alias, first.colour, second.alias, second.colour) == (
        "FastCar",
        "Purple",
        "FasterCar",
        "Orange",
    )
    assert (second.model, second.video) == (
        Location("bucket", "opponent-model"),
        Location("bucket", "bucket/mp4"),
    )
    (alone,) = planned((real / "jobs/drfc/evaluation-time-trial.yaml").read_bytes()).racers
    assert (alone.video, alone.status) == (None, None)


@pytest.mark.parametrize(("caption", "alias"), [("", "shown"), ("RACING", "racer"), ("EVALUATION", "model")])
def test_the_kind_of_video_chooses_the_name(caption, alias):
    names = f"DISPLAY_NAME: shown\nRACER_NAME: racer\nMODEL_NAME: model\nVIDEO_JOB_TYPE: '{caption}'"
    assert planned(ONE_CAR + names).racers[0].alias == alias


@pytest.mark.parametrize("prefix", ["2024_01", "1.10", "007", "no", "12:30"])
def test_an_unquoted_prefix_is_never_taken_for_a_number(prefix):
    assert planned(ONE_CAR.replace("X: mine", f"X: {prefix}")).racers[0].model.key == prefix


@pytest.mark.parametrize("nothing", ["", "''", "[]", "['']", "null", "[~]", "[!!null 'null']"])
def test_every_form_of_nothing_turns_an_output_off(nothing):
    assert planned(f"{ONE_CAR}MP4_S3_BUCKET: {nothing}\nMP4_S3_OBJECT_PREFIX: films").racers[0].video is None


def test_a_training_says_that_it_films_nothing(real, logged):
    planned((real / "jobs/console/training-2023.yaml").read_bytes(), "distributed_training")
    assert (logged.text.count("MP4_S3_BUCKET"), logged.text.count("SIMTRACE_S3_BUCKET")) == (1, 0)


def test_a_key_without_effect_is_reported_once_and_an_unknown_one_only_warns(logged):
    planned(
        ONE_CAR + "JOB_TYPE: EVALUATION\nFIREHOSE_S3_BUCKET: x\nNUMBER_OF_TRAILS: 2", WORLD_NAME="orchard"
    )
    assert (logged.text.count("JOB_TYPE"), logged.text.count("FIREHOSE_S3_BUCKET")) == (1, 1)
    assert "Did you mean NUMBER_OF_TRIALS?" in logged.text
    assert "The track is meadow, although the variable WORLD_NAME says orchard" in logged.text


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"WORLD_NAME": ""}, "needs a value for WORLD_NAME"),
        ({"METRICS_S3_OBJECT_KEY": [""]}, "needs a value for METRICS_S3_OBJECT_KEY"),
        ({"MODEL_S3_BUCKET": None}, "needs a value for MODEL_S3_BUCKET"),
        ({"MODEL_S3_PREFIX": ["a", "b"]}, "has 2 of MODEL_S3_PREFIX and 1 of MODEL_S3_BUCKET"),
        ({"MODEL_S3_PREFIX": {"a": "b"}}, "must be text"),
        ({key: ["b", "b"] for key in yaml.safe_load(ONE_CAR) if "_S3_" in key}, "metrics of two cars"),
    ],
)
def test_a_file_that_names_no_whole_job_is_refused(changes, message):
    with pytest.raises(UserError, match=message) as caught:
        planned(yaml.safe_dump(yaml.safe_load(ONE_CAR) | changes))
    assert caught.value.fault_code == 47


def test_params_takes_a_launchers_file_but_refuses_a_mistyped_key(real, tmp_path, logged):
    assert configure(str(real / "jobs/droa/submission-object-avoidance.yaml")).number_of_obstacles == 2
    assert logged.text.count("MODEL_S3_BUCKET") == 1
    (tmp_path / "job.yaml").write_text("NUMBER_OF_TRAILS: 2\nMODEL_S3_BUCKT: b")
    with pytest.raises(
        UserError, match=r"(?s)Did you mean NUMBER_OF_TRIALS\?.*Did you mean MODEL_S3_BUCKET\?"
    ):
        configure(str(tmp_path / "job.yaml"))


@pytest.mark.parametrize(
    ("words", "command", "kind"),
    [
        ("/opt/ml/code/run.sh run evaluation.launch.py", "run", "evaluation"),
        ("./run.sh run virtual_event.launch", "run", "virtual_event"),
        ("multi distributed_training.launch.py", "multi", "training"),
        ("/opt/ml/code/run.sh run", "run", "training"),
        (
            "source /root/sagemaker-venv/bin/activate && python3 /opt/ml/code/rl_coach/start.py",
            "trainer",
            "training",
        ),
    ],
)
def test_upstreams_commands_are_recognised(words, command, kind):
    launch = read_launch(words.split())
    assert (launch.command, launch.kind) == (command, kind)


def test_train_with_options_is_simapps_own():
    assert is_launch(["train"])
    assert not is_launch(["train", "--reward", "reward.py"])


def test_sagemakers_hyperparameters_mean_the_same_in_each_form(real, tmp_path, monkeypatch):
    def meaning(variable, value):
        with monkeypatch.context() as patch:
            patch.setenv(variable, value)
            launch = read_launch(["train"])
        return launch.kind, str(launch.folder), launch.need("S3_YAML_NAME"), launch.need("APP_REGION")

    forms = {
        name: (real / f"jobs/droa/evaluation-{name}.json").read_text() for name in ("SM_HPS", "SM_USER_ARGS")
    }
    with pytest.raises(LauncherError, match=r"hyperparameters\.json"):
        meaning("SM_INPUT_CONFIG_DIR", str(tmp_path))
    as_the_sdk_writes = {name: json.dumps(value) for name, value in json.loads(forms["SM_HPS"]).items()}
    (tmp_path / "hyperparameters.json").write_text(json.dumps(as_the_sdk_writes))
    folder = "s3://model-bucket/profile00000001/models/model0000000001/sagemaker-artifacts"
    for form in (forms | {"SM_INPUT_CONFIG_DIR": str(tmp_path)}).items():
        assert meaning(*form) == ("evaluation", folder, "training_params.yaml", "eu-central-1")


def test_each_rollout_worker_finds_its_index_and_its_file(tmp_path, monkeypatch):
    def place(command, **variables):
        launch = commands.placed(Launch(command, "distributed_training.launch.py", variables))
        return launch.worker_index, launch.variables.get("S3_YAML_NAME")

    files = json.dumps({"multi_config": [{"config_file": name, "world_name": "w"} for name in "ab"]})
    assert [place("run"), place("run", ROLLOUT_IDX="2"), place("multi")] == [
        (0, None),
        (2, None),
        (None, None),
    ]
    assert place("multi", DOCKER_REPLICA_SLOT="1", MULTI_CONFIG=files) == (0, "a")
    monkeypatch.setattr(commands, "WORKERS_FILE", tmp_path / "workers")
    commands.WORKERS_FILE.write_text("another-host\n")
    assert place("multi", MULTI_CONFIG=files) == place("multi", MULTI_CONFIG=files) == (1, "b")
    for slot in ("0", "3", "x"):
        with pytest.raises(LauncherError, match="which worker this is"):
            place("multi", DOCKER_REPLICA_SLOT=slot, MULTI_CONFIG=files)
