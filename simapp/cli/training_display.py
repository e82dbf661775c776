"""A line for each evaluated checkpoint and, on a terminal, a live account of where the time goes."""

import sys
import time
from typing import Self

import click
from rich.console import Console
from rich.live import Live
from rich.text import Text

from simapp.logs import configure_logs
from simapp.training.store import PLOT
from simapp.training.trainer import Iteration, Progress

_COLUMNS = "{:>6} {:>10} {:>7} {:>10} {:>10} {:>10} {:>10}"
_HEADER = _COLUMNS.format("Time", "Checkpoint", "Steps", "Reward", "Training", "Evaluation", "Clean laps")


class TrainingDisplay:
    def __init__(self, minutes: float) -> None:
        self._began, self._budget = time.monotonic(), 60 * minutes
        self._progress = Progress([])
        self._shown: set[int] | None = None
        self._live = Live(
            console=Console(stderr=True),
            get_renderable=self._status,
            refresh_per_second=2,
            transient=True,
            redirect_stdout=sys.stdout.isatty(),
        )

    def __enter__(self) -> Self:
        if self._live.console.is_terminal:
            self._live.start()
        configure_logs()  # After the start, so that log lines go above the live one.
        return self

    def __exit__(self, *_: object) -> None:
        self._live.stop()

    def update(self, progress: Progress) -> None:
        self._progress = progress
        ready = [each for each in progress.iterations if each.evaluation and each.episodes]
        if self._shown is None:
            self._shown = {each.checkpoint for each in ready}
            print(_HEADER, flush=True)
        for iteration in ready:
            if iteration.checkpoint not in self._shown:
                self._shown.add(iteration.checkpoint)
                print(self._row(iteration), flush=True)

    def conclude(self, progress: Progress, out: str) -> None:
        click.echo(f"\n{_split(progress).capitalize()}.")
        if progress.stopped:
            click.echo("Stopped. The same command resumes.")
        click.echo(
            f"The best checkpoint in {out} is {progress.best}, and the plot is {out.rstrip('/')}/{PLOT}"
        )

    def _row(self, iteration: Iteration) -> str:
        evaluation = iteration.evaluation or {}
        return _COLUMNS.format(
            *(_clock(time.monotonic() - self._began), iteration.checkpoint, iteration.steps),
            *(f"{iteration.reward:.4g}", f"{iteration.progress:.0f}%", f"{evaluation['progress']:.0f}%"),
            f"{evaluation['clean_laps']} of {evaluation['trials']}",
        )

    def _status(self) -> Text:
        clock = f"{_clock(time.monotonic() - self._began)} of {_clock(self._budget)}"
        return Text.assemble(
            (f"{self._progress.activity.capitalize():<11}", "bold"), f"{clock}   {_split(self._progress)}"
        )


def _split(progress: Progress) -> str:
    return ", ".join(f"{activity} {_clock(seconds)}" for activity, seconds in progress.seconds.items())


def _clock(seconds: float) -> str:
    return f"{seconds // 60:.0f}:{seconds % 60 // 1:02.0f}"
