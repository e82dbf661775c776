"""simapp fleet"""

import json
import sys
import time
from collections.abc import Mapping
from contextlib import closing, redirect_stdout, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from simapp.cli.options import parse_path, with_settings
from simapp.errors import GenericNonFatalException, log_and_exit

if TYPE_CHECKING:
    from rich.console import RenderableType

    from simapp.settings import Settings

MAX_WORKERS = 10_000
_address = click.option(
    "--address", metavar="HOST:PORT|auto", help="A Ray cluster that this machine is in. Default: a local Ray."
)


@click.group()
def command() -> None:
    """Run queue workers on Ray, on one machine or many.

    \b
    Examples:
      simapp fleet run --queue URL --track meadow
      simapp fleet status --watch
    """


@command.command()
@with_settings("queue", "track", "laps", "seed", "no-video")
@_address
@click.option(
    "--workers",
    type=click.IntRange(0, MAX_WORKERS),
    metavar="N",
    help="Workers kept warm. Default: one for each CPU, or 1 with --max-workers.",
)
@click.option("--max-workers", type=click.IntRange(1, MAX_WORKERS), metavar="N", help="Follow the backlog.")
@click.option("--until-empty", is_flag=True, help="Exit once the queue holds nothing.")
@click.option("--port", type=click.IntRange(0, 65535), metavar="N", help="Serve /healthz, /readyz, /metrics.")
@click.option("--host", default="127.0.0.1", show_default=True, metavar="H", help="Where --port listens.")
@click.option("--trace", type=parse_path, metavar="FILE", help="Write a Chrome trace.")
@click.option(
    "--history", type=parse_path, metavar="FILE", help="Write each change of status as a line of JSON."
)
@click.option("--chaos", type=click.FloatRange(0, 1), metavar="P", help="The chance of a kill at each check.")
@click.option(
    "--chaos-interval",
    type=click.FloatRange(0),
    default=10,
    show_default=True,
    metavar="S",
    help="The least time between checks.",
)
def run(settings: Settings, chaos: float | None, chaos_interval: float, **options: Any) -> None:
    """Race the messages of an SQS queue until stopped.

    \b
    Example:
      simapp fleet run --queue URL --track meadow --address auto --workers 4 --max-workers 200
    """
    from simapp.fleet.connection import require_ray

    require_ray()
    if not settings.sqs_queue_url:
        raise click.UsageError("Name the queue with --queue URL. `simapp local` starts one on this machine.")
    least, most = options["workers"], options["max_workers"]
    if least is not None and not max(least, 1) <= (most or least):
        raise click.UsageError(f"With --workers {least}, give a --max-workers of at least {max(least, 1)}.")
    import logging

    from simapp.fleet.chaos import Chaos
    from simapp.jobs.fleet import run_fleet

    options["chaos"] = Chaos(chaos, chaos_interval, settings.seed) if chaos else None
    try:
        summary = run_fleet(settings.sqs_queue_url, settings, **options)
    except GenericNonFatalException as error:
        log_and_exit(str(error), error.exception_type, error.error_code, fault_code=error.fault_code)
    logging.getLogger(__name__).info("Stopped. %s", _history(summary))


@command.command()
@_address
@click.option("--json", "as_json", is_flag=True, help="Print JSON; with --watch, a line for each change.")
@click.option("--watch", is_flag=True, help="Keep it up to date until Ctrl-C.")
def status(address: str | None, as_json: bool, watch: bool) -> None:
    """Show the nodes, resources, jobs, workers and backlog."""
    from rich.console import Console

    from simapp.fleet.connection import visiting

    console, shown = Console(file=sys.stdout), None
    # Ray prints its news of dead workers and nodes on standard output.
    with redirect_stdout(sys.stderr), visiting(address), suppress(KeyboardInterrupt):
        from simapp.fleet import board

        while True:
            if (state := board.status()) != shown:
                if as_json:
                    print(json.dumps(state, indent=None if watch else 2), file=console.file, flush=True)
                else:
                    if watch:
                        console.clear()
                    console.print(*_tables(state))
            if not watch or (shown and shown["fleets"] and not state["fleets"]):
                return
            shown = state
            time.sleep(1)


@command.command()
@click.argument("node")
@_address
@click.option(
    "--deadline",
    type=click.IntRange(0, 86_400),
    default=60,
    show_default=True,
    metavar="S",
    help="Seconds until racers still there are back in the queue.",
)
def drain(node: str, address: str | None, deadline: int) -> None:
    """Move all work off a node, for good. NODE is its host name, its address or the start of its id."""
    from simapp.fleet.connection import visiting

    with visiting(address):
        from simapp.fleet import cluster

        drained = cluster.drain(node, deadline, spare_head=address not in (None, "local"))
    click.echo(f"Draining {drained[:8]}. Its workers will have left within {deadline} s.")


@command.command()
@click.argument("file", type=parse_path)
@_address
def timeline(file: Path, address: str | None) -> None:
    """Write the running fleet's spans as a Chrome trace, with a row for each worker."""
    from simapp.fleet.connection import visiting
    from simapp.worker.spans import ChromeTrace

    with visiting(address):
        from simapp.fleet import board

        spans = board.spans()
    with closing(ChromeTrace(file)) as trace:
        for worker, span in spans:
            trace.add(span, worker)
    click.echo(f"Wrote {len(spans):,} spans to {file}. Open it in Perfetto or chrome://tracing.")


def _history(summary: Mapping[str, Any]) -> str:
    ended = "all have ended" if summary["all_ended"] else "some are running"
    return f"Most racers at once: {summary['most_racers']}; {ended}."


def _tables(state: Mapping[str, Any]) -> list[RenderableType]:
    from rich import box
    from rich.table import Table

    from simapp.cli.display import plain

    def table(heads: str, rows: list[tuple[object, ...]]) -> Table:
        made = Table(*heads.split("|"), box=box.SIMPLE_HEAD)
        for row in rows:
            made.add_row(*(plain("" if cell is None else str(cell)) for cell in row))
        return made

    deadlines = {one["node"]: one["deadline"] for one in state["draining"]}
    nodes: list[tuple[object, ...]] = [
        (node["id"][:8], node["host"], _node_state(node, deadlines.get(node["id"])), *_room(node))
        for node in state["nodes"]
    ]
    jobs = [(job["id"], job["address"], job["pid"], _clock(job["started"])) for job in state["jobs"]]
    parts: list[RenderableType] = [
        table("Node|Host|State|Free CPUs|Free GB", [*nodes, ("all", "", "", *_room(state["resources"]))]),
        table("Job|Address|Process|Started", [*jobs]),
    ]
    for fleet in state["fleets"]:
        workers = [_worker_row(one) for one in state["workers"] if one["fleet"] == fleet["name"]]
        parts.append(plain(f"{fleet['name']}: {_headline(fleet)}\n"))
        parts.append(table("Worker|State|Node|Racer|Checkpoints|Restarts|Last death", workers))
    return parts


def _node_state(node: Mapping[str, Any], deadline: float | None) -> str:
    detail = f"until {_clock(deadline)}" if deadline else node["cause_of_death"]
    return f"{node['state']} ({detail})" if detail else str(node["state"])


def _room(resources: Mapping[str, Any]) -> tuple[str, str]:
    free, total = resources["free"], resources["total"]
    gigabytes = f"{free['memory'] / 1e9:.1f} of {total['memory'] / 1e9:.1f}"
    return f"{free['CPU']:g} of {total['CPU']:g}", gigabytes


def _headline(fleet: Mapping[str, Any]) -> str:
    if backlog := fleet.get("backlog"):
        return f"{backlog['waiting']} waiting, {backlog['in_flight']} in flight. {_history(fleet['history'])}"
    return str(fleet.get("run", "starting"))


def _worker_row(worker: Mapping[str, Any]) -> tuple[object, ...]:
    saved = [f"{one['id']} at {_clock(one['timestamp'])}" for one in worker["checkpoints"]]
    if worker["resumed_from"] is not None:
        saved.append(f"resumed from {worker['resumed_from']}")
    place = worker["name"], worker["state"], (worker["node"] or "")[:8]
    return *place, worker["racer"], ", ".join(saved), worker["restarts"], worker["cause_of_death"]


def _clock(seconds: float) -> str:
    return time.strftime("%H:%M:%S", time.localtime(seconds))
