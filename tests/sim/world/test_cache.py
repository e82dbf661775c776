from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from simapp.sim.world.cache import cached

ARRAYS = {"a": np.arange(6.0).reshape(2, 3), "none": np.empty((0, 4)), "names": np.array(["é"])}


@pytest.fixture
def make():
    def make():
        make.calls += 1
        return ARRAYS

    make.calls = 0
    return make


def test_callers_at_once_make_the_arrays_once(tmp_path, make):
    with ThreadPoolExecutor(4) as pool:
        for arrays in pool.map(lambda _: cached(tmp_path, "world", "1", make), range(4)):
            np.testing.assert_equal(arrays, ARRAYS)
    assert make.calls == 1


def test_a_new_version_replaces_the_old_one_and_what_a_killed_process_left(tmp_path, make):
    cached(tmp_path, "world", "1", make)
    cached(tmp_path, "other", "1", make)
    (tmp_path / "world.partial").write_bytes(b"half")
    cached(tmp_path, "world", "2", make)
    assert {path.name for path in tmp_path.iterdir() if path.suffix != ".lock"} == {
        "other.1.npy",
        "world.2.npy",
    }


@pytest.mark.parametrize("kept", [0, 20, -8])
def test_a_file_cut_short_is_made_again(tmp_path, make, kept):
    cached(tmp_path, "world", "1", make)
    path = tmp_path / "world.1.npy"
    path.write_bytes(path.read_bytes()[:kept])
    np.testing.assert_equal(cached(tmp_path, "world", "1", make), ARRAYS)


def test_a_cache_that_cannot_be_written_is_done_without(tmp_path, make):
    (tmp_path / "file").touch()
    np.testing.assert_equal(cached(tmp_path / "file" / "cache", "world", "1", make), ARRAYS)
