import json

import pytest

from simapp.errors import UserError
from simapp.training.hyperparameters import load_hyperparameters, parse_hyperparameters


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_values_may_be_text_and_a_launchers_own_keys_are_dropped(encoding):
    given = {"lr": "1e-4", "batch_size": "32.0", "loss_type": "Mean Squared Error", "s3_bucket": "b"}
    read = parse_hyperparameters(json.dumps(given).encode(encoding), "h.json")
    assert (read.lr, read.batch_size, read.loss_type) == (0.0001, 32, "mean squared error")
    assert read.num_epochs == load_hyperparameters().num_epochs


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (b'{"batch_size": 0}', "batch_size cannot be 0. Use a whole number from 1"),
        (b'{"lr": NaN}', "lr cannot be 'nan'"),
        (b'{"loss_type": "hubert"}', "Did you mean huber?"),
        (b'{"lr": 1,}', "not valid JSON"),
        (b'{"learning_rate": 0.001, "batch_size": 8}', "Did you mean lr?"),
        (b'{"batchsize": 8}', "Did you mean batch_size?"),
        (b'{"lr": 0.001, "LR": 0.002}', "gives LR twice"),
        (b'{"HyperParameters": {"lr": 0.001}}', "It has only hyperparameters"),
        (b"[]", "must hold an object"),
    ],
)
def test_a_wrong_value_is_refused_with_its_remedy(content, expected):
    with pytest.raises(UserError, match=r"h\.json") as caught:
        parse_hyperparameters(content, "h.json")
    assert expected in caught.value.error_msg


def test_real_files_keep_their_values(real):
    files = sorted((real / "jobs" / "hyperparameters").glob("*.json"))
    assert files
    for file in files:
        given, read = json.loads(file.read_bytes()), parse_hyperparameters(file.read_bytes(), file.name)
        assert (read.lr, read.batch_size) == (float(given["lr"]), int(given["batch_size"]))
