import json
import os

import pytest

from simapp.errors import UserError
from simapp.models.bundle import write_checkpoint
from simapp.models.validation import validate_model
from tests.models.making import digest_of, files_of, flipped, put, tensors_of, trained, without
from tests.support import simapp

INDEX, DATA = "7_Step-100.ckpt.index", "7_Step-100.ckpt.data-00000-of-00001"


def test_the_command_says_what_a_model_is(tmp_path):
    put(tmp_path, trained())
    report = json.loads(simapp("validate", tmp_path, "--json", check=True).stdout)
    assert (report["valid"], report["warnings"], report["generation"]) == (True, [], "classic")
    assert report["checkpoints"] == {
        "best": {"name": "7_Step-100.ckpt", "digest": digest_of(7)},
        "last": {"name": "9_Step-100.ckpt", "digest": digest_of(9)},
    }
    assert "3 discrete: -20 to 20 degrees, 1.5 to 1.5 m/s" in simapp("validate", tmp_path, check=True).stdout


def test_any_one_file_that_is_missing_or_damaged_is_named(tmp_path):
    def verdict():
        try:
            return "valid", " ".join(validate_model(tmp_path).warnings)
        except UserError as error:
            return "invalid", error.error_msg

    put(tmp_path, files_of(7))
    for name, content in files_of(7).items():
        for state in (None, b"", content[: len(content) // 2]):
            (tmp_path / name).unlink() if state is None else (tmp_path / name).write_bytes(state)
            optional = name == "model_7.pb" or (state is None and "checkpoint" in name)
            outcome, text = verdict()
            assert outcome == ("valid" if optional else "invalid")
            assert (tmp_path / name).as_posix() in text
        (tmp_path / name).write_bytes(content)
    assert verdict() == ("valid", "")


def test_the_value_network_is_checked_too(tmp_path):
    put(tmp_path, files_of(7) | {DATA: flipped(files_of(7)[DATA], 1000)})
    with pytest.raises(UserError, match=r"network_0.* does not match its checksum"):
        validate_model(tmp_path)
    index, data = write_checkpoint(without(tensors_of(7), "network_0"))
    put(tmp_path, {INDEX: index, DATA: data})
    with pytest.raises(UserError, match=r"lacks .*network_0.* can race but not be restored"):
        validate_model(tmp_path)


def test_a_frozen_graph_of_other_weights_or_with_no_checkpoint_is_a_warning(tmp_path):
    put(tmp_path, files_of(7) | {"model_7.pb": files_of(9)["model_9.pb"]})
    assert "model_7.pb has other weights" in validate_model(tmp_path).warnings[0]
    (tmp_path / INDEX).unlink()
    (tmp_path / DATA).unlink()
    assert "frozen graph without its checkpoint" in validate_model(tmp_path).warnings[0]


def test_an_invalid_model_exits_with_2_or_in_upstreams_form(tmp_path):
    put(tmp_path, {"model_metadata.json": b"{"})
    run = simapp("validate", tmp_path, "--json")
    assert (run.returncode, json.loads(run.stdout)["error"]["code"]) == (2, "400")

    run = simapp("validate", tmp_path, env=os.environ | {"IS_MODEL_VALIDATION": "true"})
    line, fault = run.stderr.splitlines()
    report = json.loads(line)["simapp_exception"]
    assert (run.returncode, fault) == (1, "ERROR: FAULT_CODE: 36")
    assert (report["errorCode"], report["exceptionType"]) == ("400", "validation_worker.exceptions")
    assert "model_metadata.json: it is not valid JSON" in report["message"]
