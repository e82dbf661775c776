"""Loads a user's reward function into this process, and explains its failures."""

import inspect
import math
import sys
import traceback
import uuid
import weakref
from annotationlib import Format
from collections.abc import Callable
from importlib.util import decode_source
from types import ModuleType
from typing import Any

from simapp.errors import UserError, suggest
from simapp.sim.reward_compatibility import explain_version_change

type RewardFunction = Callable[[dict[str, Any]], float]
MAX_REWARD = 100_000
_IMPORT_FAULT, _CALL_FAULT = 12, 41


def centre_line_reward(from_centre: float, track_width: float) -> float:
    """The reward that upstream logs in evaluations and races."""
    for share, reward in ((0.1, 1.0), (0.25, 0.5), (0.5, 0.1)):
        if from_centre <= share * track_width:
            return reward
    return 0.001


def default_reward(params: dict[str, Any]) -> float:
    return centre_line_reward(params["distance_from_center"], params["track_width"])


def load_reward(source: bytes, filename: str) -> RewardFunction:
    """Run a reward file as a new module, so that each car has its own globals. It is not confined."""
    module = ModuleType(f"reward_function_{uuid.uuid4().hex}")
    module.__file__ = filename
    sys.modules[module.__name__] = module  # dataclasses look their module up there
    try:
        exec(compile(decode_source(source), filename, "exec", dont_inherit=True), module.__dict__)
    except (Exception, SystemExit) as error:
        del sys.modules[module.__name__]
        raise UserError(describe_error(error, filename, {}), fault_code=_IMPORT_FAULT) from error
    function = getattr(module, "reward_function", None)
    try:
        inspect.signature(function, annotation_format=Format.STRING).bind({})  # type: ignore[arg-type]
    except TypeError:
        raise UserError(
            f"{filename} must define `def reward_function(params):` at its top level. Values that the 2018 "
            'form took as separate arguments are now keys, such as params["progress"].',
            fault_code=_IMPORT_FAULT,
        ) from None
    reward = checked(module.reward_function, filename)
    weakref.finalize(reward, sys.modules.pop, module.__name__, None)
    return reward


def checked(function: Callable[[dict[str, Any]], Any], filename: str | None = None) -> RewardFunction:
    """Wrap a reward function so that it gives a float within the limits, or raises a UserError."""
    code = getattr(function, "__code__", None)
    filename = filename or (code.co_filename if code else "the reward function")

    def reward(params: dict[str, Any]) -> float:
        try:
            value = function(params)
        except (Exception, SystemExit) as error:
            raise UserError(describe_error(error, filename, params), fault_code=_CALL_FAULT) from error
        try:
            # Upstream's NumPy converts an array of one element.
            number = float(value.item() if getattr(value, "ndim", 0) else value)
        except AttributeError, TypeError, ValueError, OverflowError:
            number = math.nan
        if abs(number) <= MAX_REWARD:
            return number
        where = f"{filename}, line {code.co_firstlineno}" if code else filename
        returned = "nothing" if value is None else repr(value)[:80]
        raise UserError(
            f"{where}: reward_function returned {returned}. "
            f"Every path through it must return a number from {-MAX_REWARD} to {MAX_REWARD}.",
            fault_code=_CALL_FAULT,
        )

    return reward


def describe_error(error: BaseException, filename: str, params: dict[str, Any]) -> str:
    """Return the line of `filename` that raised `error`, its message and any known remedy."""
    frames = traceback.walk_tb(error.__traceback__)
    lines: list[int | None] = [line for frame, line in frames if frame.f_code.co_filename == filename]
    text = str(error)[:500]
    if isinstance(error, SyntaxError):
        lines, text = [*lines, error.lineno], error.msg
    where = f"{filename}, line {lines[-1]}" if lines and lines[-1] else filename
    return f"{where}: {type(error).__name__}: {text.rstrip('.')}.{_hint(error, params)}"


def _hint(error: BaseException, params: dict[str, Any]) -> str:
    if explanation := explain_version_change(error):
        return f" {explanation}"
    if isinstance(error, KeyError) and params and error.args:
        return suggest(str(error.args[0]), map(str, params))
    if isinstance(error, ModuleNotFoundError):
        if error.name == "rospy":
            return ' There is no ROS here: read the simulated time from params["sim_time"].'
        return " Install that package. If it is a file of yours, copy its code in: only one file is loaded."
    if isinstance(error, UnicodeDecodeError | SyntaxError) and (
        "decode" in str(error) or "encoding" in str(error)
    ):
        return " Save the file as UTF-8."
    if params.get("steps") == 2 and isinstance(error, TypeError | NameError | AttributeError):
        return ' The first call has params["steps"] equal to 2, so set-up that waits for 0 or 1 never runs.'
    return ""
