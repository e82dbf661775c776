import numpy as np
import pytest

from benchmarks.camera import frame_differences

pytestmark = pytest.mark.usefixtures("real")
WORLDS = "reinvent_base", "reInvent2019_track", "2022_april_open", "Oval_track"


@pytest.mark.parametrize(
    ("frames", "world"), [*(("frames", world) for world in WORLDS), ("frames-objects", "reinvent_base")]
)
def test_frames_are_close_to_gazebo_classics(frames, world):
    differences = frame_differences(frames, world)
    assert np.mean(differences) <= 3
    assert max(differences) <= 6


@pytest.mark.parametrize("world", WORLDS)
def test_frames_are_close_to_harmonics_including_those_left_out_of_the_fit(world):
    differences = frame_differences("frames-harmonic", world)
    assert np.mean(differences) <= 6
    assert np.mean(differences[1::2]) <= 6
