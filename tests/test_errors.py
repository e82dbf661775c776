import json
import pickle

import pytest

from simapp import GenericNonFatalException, log_and_exit
from simapp.cloud.faults import PassingFault
from simapp.errors import UserError


@pytest.mark.parametrize(("code", "status", "name"), [("400", 2, "user_error"), (500, 1, "system_error")])
def test_a_fatal_error_prints_upstreams_two_lines_and_exits(real, capsys, code, status, name):
    with pytest.raises(SystemExit) as ending:
        log_and_exit("two\nlines", "simulation_worker.exceptions", code, fault_code=41)
    report, fault = capsys.readouterr().err.splitlines()
    their_report, their_fault = (real / "jobs/results/fatal-error-lines.txt").read_text().splitlines()
    fields = json.loads(report)["simapp_exception"]
    assert list(fields) == list(json.loads(their_report)["simapp_exception"])
    assert (fields["errorCode"], fields["eventType"], fields["message"]) == (str(code), name, "two\nlines")
    assert fields["function"].startswith("test_errors.py::test_a_fatal")
    assert (fault, ending.value.code) == (their_fault, status)


@pytest.mark.parametrize(
    "error",
    [GenericNonFatalException("a", "400", "b"), UserError("c", fault_code=9), PassingFault("d", "e", True)],
)
def test_an_error_crosses_to_another_process_whole(error):
    copy = pickle.loads(pickle.dumps(error))
    assert (type(copy), str(copy), vars(copy)) == (type(error), str(error), vars(error))
