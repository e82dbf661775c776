import json
from dataclasses import asdict

import pytest

from simapp.errors import UserError
from simapp.models.metadata import parse_metadata
from tests.models.making import CONTINUOUS, FIELDS, metadata


def test_real_files_parse_as_upstream_parses_them(real):
    expectations = json.loads((real / "metadata" / "expected" / "parsed.json").read_bytes())
    assert sorted(expectations) == sorted(path.name for path in (real / "metadata").glob("*.json"))
    for name, expected in expectations.items():
        content = (real / "metadata" / name).read_bytes()
        if expected.get("error"):
            with pytest.raises(UserError, match=rf"{name}: it is not valid JSON.*line \d+"):
                parse_metadata(content, name)
            continue
        found = parse_metadata(content, name)
        mapping = found.to_mapping()
        if expected["action_space_type"] == "discrete":
            expected["action_space"] = [row | {"index": i} for i, row in enumerate(expected["action_space"])]
        mapping |= {"version": found.kit.version, "lidar_config": asdict(found.kit.lidar_config)}
        assert mapping == expected | {"sensor": sorted(expected["sensor"])}
        assert parse_metadata(found.to_json(), name) == found


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le"])
def test_a_file_saved_on_windows_is_the_same_model(encoding):
    text = json.dumps(FIELDS, indent=2).replace("\n", "\r\n")
    assert parse_metadata(text.encode(encoding), "file") == metadata()


def test_quoted_numbers_and_loose_words_are_read_as_upstream_reads_them():
    rows = [{"steering_angle": f"{angle}", "speed": " 1.5", "index": 9} for angle in (-20, 0, 20)]
    loose = {"training_algorithm": " Clipped_PPO ", "action_space_type": "DISCRETE", "version": 5.0}
    loose |= {"description": "mine", "Version": "of my notes"}
    assert metadata(action_space=rows, **loose) == metadata()


def test_the_lidar_range_is_clamped():
    config = metadata(lidar_config={"clipping_dist": 99, "num_sectors": "4"}).kit.lidar_config
    assert (config.num_sectors, config.num_values_per_sector, config.clipping_dist) == (4, 8, 12)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"action_space": []}, "action_space must be a list of 1 to 1000"),
        ({"action_space": FIELDS["action_space"] * 400}, "action_space must be a list of 1 to 1000"),
        ({"action_space": [{"steering_angle": 0}]}, r"action_space\[0\] .* 'speed' is a required"),
        ({"action_space": [{"steering_angle": 0, "speed": "1,5"}]}, r"\[0\].speed must be a number.*'1,5'"),
        ({"action_space": [{"steering_angle": 0, "speed": "nan"}]}, "must be a number"),
        ({"action_space": [{"steering_angle": 0, "speed": float("nan")}]}, "NaN is not a number"),
        ({"action_space": [{"steering_angle": 10**400, "speed": 1}]}, "must be a number"),
        ({"action_space": CONTINUOUS["action_space"]}, 'Set "action_space_type": "continuous"'),
        (CONTINUOUS | {"action_space": {"speed": {"low": 1, "high": 2}}}, "'steering_angle' is a required"),
        (
            CONTINUOUS | {"action_space": CONTINUOUS["action_space"] | {"speed": {"low": 2, "high": 2}}},
            "speed must have low below high",
        ),
        ({"training_algorithm": "sac"}, "sac needs a continuous"),
        ({"training_algorithm": "ppo"}, "Use clipped_ppo, sac"),
        ({"neural_network": "deep_convolutional_network"}, r"Did you mean DEEP_CONVOLUTIONAL_NETWORK\?"),
        ({"sensor": "FRONT_FACING_CAMERA"}, "sensor must be a list"),
        ({"sensor": ["STEREO_CAMERA"]}, "Did you mean STEREO_CAMERAS"),
        ({"sensor": ["LIDAR"]}, "one camera"),
        ({"sensor": ["LEFT_CAMERA", "LIDAR", "SECTOR_LIDAR"]}, "at most one lidar"),
        ({"Training_Algorithm": "sac"}, 'Name it "training_algorithm"'),
        ({"algorithm": "sac"}, 'Name it "training_algorithm"'),
        ({"version": "five"}, "version must be a number"),
        ({"lidar_config": {"num_sectors": 7}}, "must divide 64"),
        ({"lidar_config": {"num_values_per_sector": 100000}}, "must be 1 to 256"),
    ],
)
def test_a_mistake_is_named_with_its_remedy(changes, message):
    with pytest.raises(UserError, match=f"^model_metadata.json: .*{message}"):
        metadata(**changes)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "not valid JSON"),
        (b"[]", "must be an object"),
        (b"[" * 500_000, "nested"),
        (b" " * 2**21, "limit"),
    ],
    ids=["empty", "list", "deep", "large"],
)
def test_a_file_that_is_no_metadata_is_refused(content, message):
    with pytest.raises(UserError, match=message):
        parse_metadata(content, "file")


def test_a_continuous_action_is_clipped_for_ppo_and_squashed_for_sac():
    assert metadata(**CONTINUOUS).actions.decode([-7, 0.5]) == (-30, 2.5, -1)
    squashed = metadata(**CONTINUOUS, training_algorithm="sac").actions.decode([0, 0.5])
    assert squashed == pytest.approx((-10, 2.462117, -1))
