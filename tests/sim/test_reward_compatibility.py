"""Reward code that was written for upstream's Python 3.12 and NumPy 1.26."""

import sys

import pytest

from simapp.errors import UserError
from simapp.sim.reward import load_reward

# Each statement runs on upstream's versions.
NUMPY_CASES = [
    ("float(1 - np.array([0.5]))", ".item()"),
    ("math.sqrt(np.array([[4.0]]))", ".item()"),
    ("'%d' % np.array([1.0])", ".item()"),
    ("np.zeros(2)[0] = np.array([1.0])", ".item()"),
    ("np.cross([1, 0], [0, 1])", "a[0] * b[1] - a[1] * b[0]"),
    ("np.array([1, 2], copy=False)", "Use np.asarray."),
    ("bool(np.array([]))", "Test array.size > 0"),
    ("[1, 2][np.float64(1) > 0]", "int()"),
    ("np.uint8(1) + 300", "np.int64"),
    ("np.sum(value for value in [1, 2])", "built-in function sum"),
    ("np.percentile([1, 2], 50, interpolation='nearest')", "Rename it to method"),
    ("np.reshape([1, 2], newshape=(2, 1))", "by position"),
    ("np.array([1, 2]).ptp()", "np.ptp(array)"),
    ("from numpy.linalg.linalg import norm", "numpy.linalg"),
    ("from numpy.lib.function_base import average", "from numpy"),
    ("np.math.atan2(1, 1)", "standard module math"),
    ("np.trapz([1, 2])", "np.trapezoid"),
    ("np.float_(1)", "np.float64"),
    ("from numpy import Inf", "np.inf"),
    ("from numpy import product", "np.prod."),
    ("exec('from numpy import *; NaN', {})", "np.nan"),
]
PYTHON_CASES = [
    ("import imghdr", "Remove the import"),
    ("import copy, itertools; copy.deepcopy(itertools.cycle([1]))", "a list and an index"),
    ("bool(NotImplemented)", "True or False"),
]
if sys.version_info >= (3, 15):
    PYTHON_CASES.append(("import typing; typing.NamedTuple('Point', x=float)", "subclass"))
# Each statement fails on upstream's versions too.
UNRELATED_CASES = [
    "np.float(1)",
    "np.misspelled",
    "from numpy import misspelled",
    "product([1, 2])",
    "np.cross([1], [0])",
    "np.array([1, [2]])",
    "import numpy.misspelled",
    "import my_helpers",
]


def get_error_message(statement):
    source = f"import math, numpy as np\ndef reward_function(params):\n    {statement}\n    return 1"
    with pytest.raises(UserError, match=r"reward\.py, line 3: ") as exc_info:
        load_reward(source.encode(), "reward.py")({"steps": 2})
    return exc_info.value.error_msg


@pytest.mark.parametrize(
    ("version", "statement", "expected_remedy"),
    [("NumPy 1.26", *case) for case in NUMPY_CASES] + [("Python 3.12", *case) for case in PYTHON_CASES],
)
def test_a_version_error_names_the_version_and_the_remedy(version, statement, expected_remedy):
    explanation = get_error_message(statement).partition(f"Upstream's {version} ")[2]
    assert expected_remedy in explanation
    assert "first call" not in explanation


@pytest.mark.parametrize("statement", UNRELATED_CASES)
def test_other_errors_are_not_attributed_to_a_version(statement):
    assert "Upstream's" not in get_error_message(statement)


def test_a_returned_array_is_accepted_only_if_it_has_one_element():
    source = b"import numpy as np\ndef reward_function(params):\n    return np.full(params['shape'], 0.5)"
    reward = load_reward(source, "reward.py")
    assert [reward({"shape": shape}) for shape in ((), (1,), (1, 1))] == [0.5] * 3
    with pytest.raises(UserError, match=r"returned array\(\[0\.5, 0\.5\]\)"):
        reward({"shape": (2,)})


def test_annotations_are_not_evaluated():
    assert load_reward(b"def reward_function(params: Undefined):\n    return 1", "reward.py")({}) == 1
