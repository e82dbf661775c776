import io
import json
import pickle

import numpy as np
import pytest

from simapp.cloud.storage import Storage
from simapp.errors import UserError
from simapp.locations import Location
from simapp.training.experience import from_bytes
from simapp.training.rollout import Rollout
from simapp.training.states import saved_states
from simapp.training.traces import Outputs
from tests.support import settings
from tests.training.runs import METADATA, assert_usable, begin_run, trace_rows


class Died(Exception):
    pass


def drive_until(folder, checkpoints, tensors, iterations, **options):
    """Run worker 0, and publish the same weights again whenever it waits, for so many iterations."""

    def check():
        newest = checkpoints.newest.number
        if (folder / f"training/workers/0/{iterations}.json").exists():
            raise Died
        if (folder / f"training/workers/0/{newest + 1}.json").exists():
            checkpoints.publish(tensors, 1)

    rollout = pickle.loads(pickle.dumps(Rollout(Location.parse(folder), settings("training"), 0, **options)))
    spans = []
    with pytest.raises(Died):
        rollout.run(check, spans.append)
    return spans


def test_a_worker_that_restarts_drives_exactly_as_one_that_did_not(tmp_path):
    traces = []
    for name, stops in (("calm", [4]), ("restarted", [2, 4])):
        trainer = begin_run(tmp_path / name, tracks=("meadow", "orchard"), alternate_driving_direction=True)
        for iterations in stops:
            drive_until(tmp_path / name, *trainer, iterations)
        assert_usable(tmp_path / name)
        traces.append([row | {"wall_clock": ""} for row in trace_rows(tmp_path / name)])
    assert traces[0] == traces[1]
    assert len({row["track_len"][:5] for row in traces[0]}) == 2

    (states,) = saved_states(Location.parse(tmp_path / "restarted"), Storage()).values()
    assert [(state.id, state.episode, state.resumed_from) for state in states] == [
        (2, 6, None),
        (3, 9, 2),
        (4, 12, 2),
    ]
    assert 0 < states[0].timestamp < states[-1].timestamp


def test_a_damaged_state_is_passed_over_and_outputs_go_where_they_are_told(tmp_path):
    run, elsewhere = tmp_path / "run", Location.parse(tmp_path / "elsewhere")
    trainer, outputs = begin_run(run), Outputs(elsewhere, elsewhere / "metrics/t.json")
    spans = drive_until(run, *trainer, 2, outputs=outputs)
    assert [span.name for span in spans[:6]] == ["sync", "race", "upload"] * 2
    assert min(spans[0].fields["bytes"], spans[2].fields["bytes"]) > 1000
    newest = run / "training/workers/0/2.json"
    newest.write_text(newest.read_text().replace('"episode": 6', '"episode": 7'))
    drive_until(run, *trainer, 3, outputs=outputs)
    assert saved_states(Location.parse(run), Storage())[0][-1].resumed_from == 1
    assert trace_rows(tmp_path / "elsewhere")[-1]["episode"] == "8"
    assert_usable(tmp_path / "elsewhere")


def test_a_failing_reward_is_left_in_the_store_for_the_trainer(tmp_path):
    begin_run(tmp_path, b"def reward_function(params):\n    return params['sped']\n")
    with pytest.raises(UserError, match=r"line 2.*Did you mean speed") as caught:
        Rollout(Location.parse(tmp_path), settings("training", allow_unconfined_reward=True)).run()
    assert json.loads((tmp_path / "training/failure.json").read_text())["message"] == caught.value.error_msg


def test_episodes_that_hold_a_pickle_are_refused():
    np.savez(file := io.BytesIO(), **{METADATA.kit.camera: np.array([print], object)})
    with pytest.raises(UserError, match="allow_pickle=False"):
        from_bytes(file.getvalue(), METADATA, "0-0.npz")


@pytest.mark.parametrize(("metric", "best"), [("progress", 1), ("laptime", 4)])
def test_the_best_checkpoint_outlives_pruning_and_a_tie_goes_to_the_newer(tmp_path, metric, best):
    checkpoints, tensors = begin_run(tmp_path)
    for number, score in enumerate([90, 90, 50, 20, 20]):
        checkpoints.judge(number, {metric: score, "sim_time": 1.0}, metric)
        checkpoints.publish(tensors, 10)
    assert checkpoints.best.name == f"{best}_Step-{10 * best}.ckpt"
    assert {path.name for path in tmp_path.glob("model/*.pb")} == {f"model_{n}.pb" for n in (best, 3, 4, 5)}
