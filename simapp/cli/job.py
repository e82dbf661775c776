"""simapp job"""

import shlex

import click

_EXAMPLES = """\b
Examples:
  simapp job run evaluation.launch.py
  simapp job "/opt/ml/code/run.sh run virtual_event.launch.py"
  SIMAPP_SQS_QUEUE_URL=https://sqs.us-east-1.amazonaws.com/123456789012/racers simapp job"""


@click.command("job", epilog=_EXAMPLES, context_settings={"allow_interspersed_args": False})
@click.argument("words", metavar="[COMMAND]...", nargs=-1)
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    metavar="N",
    envvar="SIMAPP_HEALTH_PORT",
    show_envvar=True,
    help="Where the worker, or a virtual event, serves /healthz on loopback.",
)
def command(words: tuple[str, ...], port: int | None) -> None:
    """Run a container's command, as deepracer-for-cloud or DeepRacer on AWS gives it.

    COMMAND is words or one string: `run LAUNCH_FILE`, `multi LAUNCH_FILE`, SageMaker's `train`, or any
    simapp command. Without one, and with SIMAPP_SQS_QUEUE_URL set, this is the worker.
    """
    from simapp.cli import simapp
    from simapp.jobs.launch.commands import is_launch

    try:
        arguments = shlex.split(words[0]) if len(words) == 1 else list(words)
    except ValueError as error:
        raise click.UsageError(f"Cannot split the command into words: {error}.") from error
    if is_launch(arguments):
        from simapp.jobs.launch.run import run_launch

        run_launch(arguments, port)
    elif arguments:
        simapp(arguments[arguments[0] == "simapp" :], prog_name="simapp")
    else:
        simapp(["worker", *([] if port is None else [f"--port={port}"])], prog_name="simapp")
