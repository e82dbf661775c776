"""The options that choose settings, shared by every command that has any."""

from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

import click

from simapp.errors import UserError

_FLAGS = {
    "track": ("WORLD_NAME", "TRACK", "A built-in track, an official world or a route file."),
    "laps": ("NUMBER_OF_TRIALS", "N", "Laps to drive."),
    "seed": ("SEED", "N", "Decides everything that is random."),
    "checkpoint": ("EVAL_CHECKPOINT", "best|last|N", "The checkpoint to use."),
    "queue": ("SQS_QUEUE_URL", "URL", "The SQS queue of racer messages."),
}
type _Command = Callable[..., None]


def parse_path(text: str) -> Path:
    """The type of an option that names a local file or directory."""
    from simapp.locations import local_path

    return local_path(text)


def with_settings(*flags: str, kind: str = "league") -> Callable[[_Command], _Command]:
    """Give a command --params, --set and the named flags, and pass it the outcome as `settings`."""

    def decorate(function: _Command) -> _Command:
        @wraps(function)
        def command(params: str | None, assignments: tuple[str, ...], **arguments: Any) -> None:
            from simapp.jobs.configure import configure

            if malformed := [text for text in assignments if "=" not in text]:
                raise click.BadParameter(f"{malformed[0]} is not KEY=VALUE.", param_hint="--set")
            given = dict(text.split("=", 1) for text in assignments)
            named = {_FLAGS[flag][0]: arguments.pop(flag) for flag in flags if flag != "no-video"}
            if arguments.pop("no_video", False):
                named["VIDEO"] = False
            try:
                settings = configure(params, given, named, kind=kind)
            except UserError as error:
                for flag, (key, *_) in _FLAGS.items():
                    if named.get(key):
                        error.error_msg = error.error_msg.replace(f"{key} cannot", f"--{flag} ({key}) cannot")
                raise
            function(settings=settings, **arguments)

        click.option("--set", "assignments", metavar="KEY=VALUE", multiple=True, help="Any setting.")(command)
        click.option("--params", metavar="FILE|s3://…", help="A YAML file of settings.")(command)
        for flag in reversed(flags):
            if flag == "no-video":
                click.option("--no-video", is_flag=True, help="Film nothing.")(command)
            else:
                click.option(f"--{flag}", metavar=_FLAGS[flag][1], help=_FLAGS[flag][2])(command)
        return command

    return decorate
