import pytest

from simapp.errors import UserError
from simapp.sim.reward import load_reward

PARAMS = {"steps": 2.0, "track_width": 1.0}
COUNTER = """from __future__ import annotations
import dataclasses, numpy as np
@dataclasses.dataclass
class State:
    calls: int = 0  # é
state = State()
def reward_function(params):
\tstate.calls += 1
\treturn np.float32(state.calls)
if __name__ == "__main__":
    raise SystemExit
"""


@pytest.mark.parametrize("source", [COUNTER.encode(), COUNTER.replace("\n", "\r\n").encode("utf-8-sig")])
def test_each_load_has_its_own_state_and_gives_plain_floats(source):
    first, second = load_reward(source, "r.py"), load_reward(source, "r.py")
    values = [first(PARAMS), first(PARAMS), second(PARAMS)]
    assert values == [1, 2, 1]
    assert type(values[0]) is float


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("def reward_function(p):\n  return p['trackwidth']", "r.py, line 2.*Did you mean track_width"),
        ("def reward_function(p):\n  return start + 1", "line 2.*equal to 2"),
        ("def reward_function(p):\n  pass", "line 1.*returned nothing"),
        ("def reward_function(p):\n  return float('nan')", "returned nan"),
        ("def reward_function(p):\n  return 1e6", "-100000 to 100000"),
        ("def reward_function(p):\n  exit()", "line 2: SystemExit"),
        ("x = 1\ndef reward_function(p)\n  return 1", "line 2: SyntaxError"),
        ("\nimport rospy", "line 2.*sim_time"),
        ("import my_helpers", "only one file"),
        ("def reward_function(on_track, x, y):\n  return 1", "2018"),
        ("def reward(p):\n  return 1", "must define"),
    ],
)
def test_a_failure_is_a_user_error_with_its_line_and_remedy(source, words):
    with pytest.raises(UserError, match=words):
        load_reward(source.encode(), "r.py")(PARAMS)
