import json
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest
import torch
from deepracer.logs import DeepRacerLog

from simapp.cloud.claims import Claim
from simapp.cloud.storage import Storage
from simapp.errors import UserError
from simapp.jobs.train import train
from simapp.locations import Location
from simapp.models.policy import load_policy
from simapp.training import store
from tests.servers import eventually
from tests.support import SIMAPP, settings
from tests.training import kills
from tests.training.runs import METADATA, TINY, assert_usable


@contextmanager
def threads(rollouts):
    """Start workers as threads, which is quicker than processes. They end when the trainer has finished."""
    with ThreadPoolExecutor() as pool:
        futures = [pool.submit(rollout.run) for rollout in rollouts]
        yield lambda: [future.result() for future in futures if future.done()]


def train_once(out, workers=1, changes=(), **options):
    torch.set_num_threads(1)
    chosen = settings("training", min_eval_trials=1, **dict(changes))
    if "from_model" not in options:
        options["metadata"] = Path(chosen.cache_dir, "small.json")
        Storage().write(Location.parse(options["metadata"]), METADATA.content)
    return train(
        out, chosen, hyperparameters=TINY, minutes=0, workers=workers, start_workers=threads, **options
    )


def listing(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    train_once(folder := tmp_path_factory.mktemp("trained"))
    return folder


@pytest.mark.parametrize("workers", [1, 3])
def test_deepracer_utils_loads_a_training_folder(trained, tmp_path, workers):
    folder = trained if workers == 1 else tmp_path
    if workers > 1:
        train_once(folder, workers)
    assert_usable(folder)
    assert (folder / "model/.finished").exists() and (folder / "training.png").exists()
    log = DeepRacerLog(str(folder))
    log.load_training_trace()
    frame = log.dataframe()
    assert frame["worker"].nunique() == workers and frame["unique_episode"].nunique() == 6
    assert log.hyperparameters()["num_episodes_between_training"] == 3


def test_a_run_in_s3_builds_on_another_model_with_a_worker_that_joins_by_itself(bucket, trained):
    out = bucket / "run"
    with subprocess.Popen([*SIMAPP, "rollout", str(out)]) as worker:
        try:
            progress = train_once(out, workers=0, from_model=trained, from_checkpoint=1)
            assert worker.wait(60) == 0
        finally:
            worker.kill()
    assert [each.checkpoint for each in progress.iterations] == [2, 3]
    assert load_policy(out, 2).source.digest == load_policy(trained, 1).source.digest
    assert load_policy(out, "last").source.digest != load_policy(trained, 1).source.digest


def test_it_never_writes_into_another_models_folder(trained, tmp_path):
    (other := tmp_path / "other.py").write_text("def reward_function(params): return 1")
    (tmp_path / "theirs/model").mkdir(parents=True)
    (tmp_path / "theirs/model/model_7.pb").write_text("weights")
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/reward_function.py").write_text("# days of work")
    before = listing(trained) | listing(tmp_path)
    for folder, options, words in [
        (trained, {"reward": other}, "different reward function"),
        (trained, {"tracks": ["orchard"]}, "different set of tracks"),
        (trained, {"changes": {"number_of_obstacles": 2}}, "different NUMBER_OF_OBSTACLES"),
        (tmp_path / "theirs", {}, "another model's model/model_7.pb"),
        (tmp_path / "mine", {}, "another reward function"),
    ]:
        with pytest.raises(UserError, match=words):
            train_once(folder, **options)
    assert listing(trained) | listing(tmp_path) == before


def test_two_trainers_cannot_share_a_prefix(tmp_path, monkeypatch):
    monkeypatch.setattr(store, "CLAIM_SECONDS", -2)  # The second does not wait.
    with (
        Claim(Storage(), Location.parse(tmp_path) / store.CLAIM),
        pytest.raises(UserError, match="Another trainer"),
    ):
        train_once(tmp_path)


def test_a_mistake_in_the_reward_ends_the_run_and_can_be_mended_in_place(tmp_path):
    reward, out = tmp_path / "reward.py", tmp_path / "out"
    reward.write_text("def reward_function(params):\n    return params['sped']\n")
    with pytest.raises(UserError, match=r"reward\.py, line 2.*Did you mean speed"):
        train_once(out, reward=reward)
    reward.write_text(reward.read_text().replace("sped", "speed"))
    assert train_once(out, reward=reward).iterations[-1].checkpoint == 1
    assert_usable(out)


def test_a_run_resumes_after_sigkill_and_leaves_no_process_behind(tmp_path):
    folder = tmp_path / "run"
    with kills.start(folder) as first:
        try:
            eventually(lambda: kills.newest(folder) >= 1, 120)
            family = psutil.Process(first.pid).children(recursive=True)
        finally:
            first.kill()
    assert_usable(folder)
    reached = kills.newest(folder)
    train_once(folder, workers=2)
    assert_usable(folder)
    history = json.loads((folder / store.HISTORY).read_text())
    assert [each["checkpoint"] for each in history] == list(range(reached + 2))
    assert not [child for child in family if child.is_running() and child.status() != psutil.STATUS_ZOMBIE]
