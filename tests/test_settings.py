from dataclasses import fields

import pytest

from simapp.errors import UserError
from simapp.jobs.configure import configure
from simapp.jobs.launch.typed_yaml import parse_yaml
from simapp.resources import schema
from simapp.settings import Settings, load_settings


def test_the_class_and_the_schema_have_the_same_keys():
    assert [field.name.upper() for field in fields(Settings)] == list(schema("settings")["properties"])


def test_text_and_native_values_give_the_same_settings():
    text = {
        "NUMBER_OF_TRIALS": "5.0",
        "is_continuous": " No ",
        "RACE_TYPE": "f1",
        "OBJECT_POSITIONS": "0.2, 1;0.4,-1",
    }
    native = {"NUMBER_OF_TRIALS": [5], "IS_CONTINUOUS": False, "RACE_TYPE": "F1", "SEED": ""}
    loaded = load_settings(text)
    assert loaded == load_settings(native | {"OBJECT_POSITIONS": [[0.2, 1], "0.4, -1"]})
    assert (loaded.number_of_trials, loaded.object_positions) == (5, ((0.2, 1), (0.4, -1)))
    assert load_settings(loaded.to_mapping()) == loaded


def test_every_problem_is_named_at_once_with_its_remedy():
    with pytest.raises(UserError) as caught:
        load_settings({"SEDE": 1, "VIDEO": "maybe", "NUMBER_OF_TRIALS": 0, "OFF_TRACK_PENALTY": "nan"})
    for words in (
        "Did you mean SEED?",
        "true or false",
        "from 1 to 1000",
        "OFF_TRACK_PENALTY cannot be 'nan'",
    ):
        assert words in caught.value.error_msg


def test_later_sources_win(tmp_path, monkeypatch):
    params = tmp_path / "params.yaml"
    params.write_text("SEED: 1\nNUM_SECTORS: 1\nNUMBER_OF_TRIALS: 1\n")
    monkeypatch.setenv("SIMAPP_SEED", "2")
    monkeypatch.setenv("SIMAPP_NUM_SECTORS", "2")
    loaded = configure(str(params), {"SEED": "3"})
    assert (loaded.number_of_trials, loaded.num_sectors, loaded.seed) == (1, 2, 3)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_the_same(encoding):
    assert load_settings(parse_yaml("SEED: 4\r\nVIDEO: OFF\r\n".encode(encoding), "f")).seed == 4


@pytest.mark.parametrize(
    "text",
    ["SEED: 0042", "SEED:\t42\t# mine", "SEED:\xa042", "SEED: 42\nseed: 42", "SEED: 42\nRACE_DURATION: null"],
)
def test_a_typed_value_means_what_it_looks_like(text):
    assert load_settings(parse_yaml(text.encode(), "f")) == load_settings({"SEED": 42})


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"SEED: 1\nVIDEO: no\nseed: 2", "gives SEED on lines 1 and 3"),
        (b"SEED: 1\nSEED:", "gives SEED on lines 1 and 2"),
        (b"SEED:1\nVIDEO: no", "a space after the colon"),
        (b"# \xe9t\xe9\nSEED: 1", "save as UTF-8"),
    ],
)
def test_a_doubtful_file_is_refused_with_the_cause(content, words):
    with pytest.raises(UserError, match=words):
        parse_yaml(content, "f")


@pytest.mark.parametrize("name", ["TRACK", "WORLD", "WORLDNAME"])
def test_a_misnamed_variable_is_refused_and_other_programs_are_left_alone(name, monkeypatch):
    monkeypatch.setenv("SIMAPP_SERVICE_HOST", "10.0.0.1")
    assert configure(None).world_name == "meadow"
    monkeypatch.setenv(f"SIMAPP_{name}", "orchard")
    with pytest.raises(UserError, match="Did you mean SIMAPP_WORLD_NAME"):
        configure(None)
