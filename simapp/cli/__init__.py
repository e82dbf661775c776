"""The command line. It parses and prints; the work is in simapp.jobs."""

import atexit
import gc
import sys
from importlib import import_module

import click

from simapp import __version__
from simapp.errors import (
    EXIT_SYSTEM_ERROR,
    EXIT_USER_ERROR,
    USER_ERROR_CODE,
    GenericNonFatalException,
    suggest,
)

# Each is the function `command` in the module of that name, which imports nothing heavy until it runs.
COMMANDS = (
    *("demo", "race", "validate", "tracks", "leaderboard", "video", "control", "replay"),
    *("worker", "submit", "local", "job", "fleet", "train", "rollout", "reward", "export"),
)
_EXAMPLES = """\b
Examples:
  simapp demo
  simapp race my-model.tar.gz --track orchard --out results
  simapp train --reward reward_function.py --track meadow --out my-model"""


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS and not ctx.resilient_parsing:
            ctx.fail(f"No such command {cmd_name!r}.{suggest(cmd_name, COMMANDS)}")
        return import_module(f"simapp.cli.{cmd_name}").command if cmd_name in COMMANDS else None


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]}, epilog=_EXAMPLES)
@click.version_option(__version__, prog_name="simapp")
def simapp() -> None:
    """Race, score and train DeepRacer models."""


def _skip_final_collection() -> None:
    """Collecting numba's objects at exit is a tenth of a short race."""
    if "torch" not in sys.modules:  # Its extensions would print every uncollected object as a leak.
        gc.freeze()


def main() -> None:
    atexit.register(_skip_final_collection)
    try:
        simapp(prog_name="simapp")
    except GenericNonFatalException as error:
        click.echo(f"Error {error.error_code}: {error.error_msg}", err=True)
        sys.exit(EXIT_USER_ERROR if error.error_code == USER_ERROR_CODE else EXIT_SYSTEM_ERROR)
