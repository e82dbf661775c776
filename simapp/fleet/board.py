"""A named actor on which a fleet posts its state and spans, and the reading of every fleet's board."""

from collections import deque
from typing import Any

import ray
from ray.exceptions import GetTimeoutError, RayError

from simapp.errors import GenericNonFatalException, UserError
from simapp.fleet import cluster
from simapp.worker.spans import Span

KEPT_SPANS = 100_000
_ANSWER_SECONDS = 30


class Board:
    def __init__(self) -> None:
        self._state: dict[str, Any] = {"workers": []}
        # An idle worker polls for ever, and that must not push out the races.
        self._polls: deque[tuple[str, Span]] = deque(maxlen=KEPT_SPANS)
        self._others: deque[tuple[str, Span]] = deque(maxlen=KEPT_SPANS)

    def post(self, state: dict[str, Any] | None, spans: list[tuple[str, Span]]) -> None:
        self._state = state or self._state
        for worker, span in spans:
            (self._polls if span.name == "poll" else self._others).append((worker, span))

    def state(self) -> dict[str, Any]:
        return self._state

    def spans(self) -> list[tuple[str, Span]]:
        return [*self._polls, *self._others]


def open_board(kind: str) -> Any:
    """Start this job's board. It is on the driver's node, so that it lasts exactly as long as the driver."""
    context = ray.get_runtime_context()
    here = {"ray.io/node-id": context.get_node_id()}
    board: Any = ray.remote(num_cpus=0, max_restarts=-1, label_selector=here)(Board)
    return board.options(name=f"{kind}-{context.get_job_id()}").remote()


def status() -> dict[str, Any]:
    """Return the cluster and every fleet on it, as JSON values."""
    fleets, nodes = _ask("state"), cluster.nodes()
    return {
        "nodes": nodes,
        "resources": {
            kind: {name: sum(node[kind][name] for node in nodes) for name in nodes[0][kind]}
            for kind in ("total", "free")
        },
        "draining": [{"node": node, "deadline": deadline} for node, deadline in cluster.draining().items()],
        "jobs": cluster.jobs(),
        "fleets": [
            {"name": name} | {key: value for key, value in state.items() if key != "workers"}
            for name, state in fleets.items()
        ],
        "workers": [{"fleet": name} | one for name, state in fleets.items() for one in state["workers"]],
    }


def spans() -> list[tuple[str, Span]]:
    """Return every fleet's spans in order of time, each with its worker's name."""
    if not (fleets := _ask("spans")):
        raise UserError("No fleet is running on this cluster. To keep a timeline, use `fleet run --trace`.")
    rows = [
        (worker if len(fleets) == 1 else f"{name} {worker}", span)
        for name, kept in fleets.items()
        for worker, span in kept
    ]
    return sorted(rows, key=lambda row: row[1].start)


def _ask(question: str) -> dict[str, Any]:
    answers = {}
    for name in sorted(ray.util.list_named_actors()):
        try:
            answers[name] = ray.get(getattr(ray.get_actor(name), question).remote(), timeout=_ANSWER_SECONDS)
        except GetTimeoutError:
            raise GenericNonFatalException(f"{name} has not answered in {_ANSWER_SECONDS} s.") from None
        except ValueError, RayError:  # It has just ended.
            continue
    return answers
