"""Recognizes errors that a reward file raises here but not on upstream's Python 3.12 and NumPy 1.26."""

import re
import sys
import traceback

_UPSTREAM_PYTHON, _UPSTREAM_NUMPY = "3.12", "1.26"
_MISSING_MODULE = "ModuleNotFoundError: No module named '{}'"
_REMOVED_STANDARD_MODULES = (
    "aifc|audioop|cgi|cgitb|chunk|crypt|imghdr|lib2to3|mailcap|nis|nntplib|ossaudiodev|pipes|sndhdr|spwd|"
    "sre_compile|sre_constants|sre_parse|sunau|telnetlib|uu|xdrlib"
)

# Each row is a pattern for "Type: message", what upstream's version does, and the remedy.
_PYTHON_CHANGES = (
    (
        _MISSING_MODULE.format(f"({_REMOVED_STANDARD_MODULES})"),
        "includes this module",
        "Remove the import, or copy the code that you need into the reward file.",
    ),
    (r"TypeError: cannot pickle 'itertools\.", "copies itertools objects", "Use a list and an index."),
    ("TypeError: NotImplemented should not", "treats NotImplemented as true", "Use True or False."),
    (
        r"TypeError: NamedTuple\(\) got an unexpected keyword",
        "accepts the fields of a NamedTuple as keywords",
        "Declare them in a subclass of NamedTuple.",
    ),
)
_NUMPY_CHANGES = (
    (
        "TypeError: (only 0-dimensional arrays|.*%[diu] .* real number.* not numpy.ndarray)",
        "converts an array of one element to a number",
        "Extract the element with .item(), as in float(array.item()).",
    ),
    (
        r"ValueError: Both input arrays must be .* 3-dimensional vectors, but they are [23] and [23] ",
        "computes np.cross of 2-dimensional vectors",
        "Replace np.cross(a, b) with a[0] * b[1] - a[1] * b[0].",
    ),
    ("ValueError: Unable to avoid copy", "copies when needed despite copy=False", "Use np.asarray."),
    (
        "ValueError: The truth value of an empty array",
        "treats an empty array as false",
        "Test array.size > 0.",
    ),
    (
        r"TypeError: \w+ indices .* not '?numpy\.bool",
        "accepts a NumPy boolean as an index",
        "Apply int() to it.",
    ),
    (
        r"OverflowError: Python integer \S+ out of bounds for u?int(8|16|32)",
        "widens or wraps an integer that does not fit its type",
        "Use a wider dtype, such as np.int64.",
    ),
    (
        r"TypeError: Calling np\.sum\(generator\)",
        "sums a generator",
        "Use the built-in function sum.",
    ),
    (
        r"TypeError: (nan)?(percentile|quantile)\(\) got an unexpected keyword argument 'interpolation'",
        "accepts this argument",
        "Rename it to method.",
    ),
    (
        r"TypeError: reshape\(\) got an unexpected keyword argument 'newshape'",
        "accepts this argument",
        "Pass the shape by position.",
    ),
    (
        r"AttributeError: 'numpy\.\w+' object has no attribute '(ptp|itemset|tostring)'",
        "has this method",
        "Use np.ptp(array) for ptp, array[index] = value for itemset, and tobytes for tostring.",
    ),
    (
        _MISSING_MODULE.format(
            r"numpy\.(linalg\.linalg|lib\.(\w+_base|polynomial|arraysetops|nanfunctions))"
        ),
        "includes this module",
        "Import the name from numpy or numpy.linalg.",
    ),
)
# NumPy's own AttributeError gives the replacement for most removed names, but not for these.
_NUMPY_REPLACEMENTS = {
    "NAN": "np.nan",
    "bool8": "np.bool_",
    "cumproduct": "np.cumprod",
    "in1d": "np.isin",
    "int0": "np.intp",
    "math": "the standard module math",
    "msort": "np.sort(array, axis=0)",
    "product": "np.prod",
    "RankWarning": "np.exceptions.RankWarning",
    "row_stack": "np.vstack",
    "trapz": "np.trapezoid",
    "uint0": "np.uintp",
}
_MISSING_NUMPY_NAME = re.compile(
    r"AttributeError: (?:module 'numpy' has no attribute '|`np\.)(\w+)"
    r"|ImportError: cannot import name '(\w+)' from 'numpy' "
)


def explain_version_change(error: BaseException) -> str:
    """Return the cause and the remedy if a newer Python or NumPy can explain `error`, or else ""."""
    summary = f"{type(error).__name__}: {error}"
    if summary == "ValueError: setting an array element with a sequence." and error.__cause__:
        return explain_version_change(error.__cause__)
    for pattern, behavior, remedy in _PYTHON_CHANGES:
        if re.match(pattern, summary):
            version = f"{sys.version_info.major}.{sys.version_info.minor}"
            return f"Upstream's Python {_UPSTREAM_PYTHON} {behavior}, but Python {version} does not. {remedy}"
    # Importing NumPy here would slow the start of every sandbox, and its errors imply that it is loaded.
    if numpy := sys.modules.get("numpy"):
        template = f"Upstream's NumPy {_UPSTREAM_NUMPY} {{}}, but NumPy {numpy.__version__} does not. {{}}"
        for pattern, behavior, remedy in _NUMPY_CHANGES:
            if re.match(pattern, summary):
                return template.format(behavior, remedy)
        if (name := _get_missing_numpy_name(error, summary)) and (remedy := _get_numpy_remedy(name)):
            return template.format(f"has np.{name}", remedy)
    return ""


def _get_missing_numpy_name(error: BaseException, summary: str) -> str | None:
    if match := _MISSING_NUMPY_NAME.match(summary):
        return match[1] or match[2]
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    # Only `from numpy import *` is likely to define this global.
    if isinstance(error, NameError) and frames and "ndarray" in frames[-1].f_globals:
        return error.name
    return None


def _get_numpy_remedy(name: str) -> str:
    if name in _NUMPY_REPLACEMENTS:
        return f"Use {_NUMPY_REPLACEMENTS[name]}."
    try:
        getattr(sys.modules["numpy"], name)
    except AttributeError as error:
        return str(error).partition("was removed in the NumPy 2.0 release. ")[2]
    return ""
