"""A worker's simtrace and metrics, in upstream's training formats."""

import posixpath
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from simapp.locations import Location
from simapp.results.laps import laps_of
from simapp.results.metrics import status_label
from simapp.results.simtrace import simtrace_csv
from simapp.training.driving import Episode

UNFINISHED_MS = 999_999  # upstream's lap time for a lap that was not finished


@dataclass(frozen=True)
class Outputs:
    """Upstream's SIMTRACE_S3_PREFIX, or None for no simtrace, and its METRICS_S3_OBJECT_KEY."""

    simtrace: Location | None
    metrics: Location

    @classmethod
    def under(cls, run: Location) -> Self:
        """DeepRacer-for-Cloud's layout."""
        return cls(run, run / "metrics/TrainingMetrics.json")

    def of_worker(self, index: int, numbered: bool) -> Self:
        """Return where one of several workers writes."""
        stem, extension = posixpath.splitext(self.metrics.key)
        return replace(
            self,
            simtrace=self.simtrace / str(index) if self.simtrace and (numbered or index) else self.simtrace,
            metrics=replace(self.metrics, key=f"{stem}_{index}{extension}") if index else self.metrics,
        )


def iteration_csv(episodes: Sequence[Episode]) -> bytes:
    """Episodes may be on tracks of different lengths, so each is written alone."""
    first, *rest = (simtrace_csv(episode.rows, episode.track_length) for episode in episodes)
    return b"".join([first, *(text.partition(b"\n")[2] for text in rest)])


def metrics_entry(episode: Episode, phase: str, number: int, trial: int) -> dict[str, Any]:
    laps = laps_of(episode.rows)
    start_ms = laps[0].end_ms - laps[0].time_ms
    return {
        "reward_score": round(sum(lap.reward for lap in laps)),
        "metric_time": laps[-1].end_ms,
        "start_time": start_ms,
        "elapsed_time_in_milliseconds": laps[-1].end_ms - start_ms,
        "episode": number,
        "trial": trial,
        "phase": phase,
        "completion_percentage": int(laps[-1].progress),
        "episode_status": status_label(laps[-1].status),
    }


def evaluation_summary(episodes: Sequence[Episode]) -> dict[str, float]:
    """Return the mean of each metric that can make a checkpoint the best, and the count of clean laps."""
    laps = [laps_of(episode.rows)[0] for episode in episodes]
    return {
        "progress": sum(lap.progress for lap in laps) / len(laps),
        "reward": sum(lap.reward for lap in laps) / len(laps),
        "laptime": sum(lap.time_ms if lap.complete else UNFINISHED_MS for lap in laps) / len(laps),
        "clean_laps": sum(lap.complete and not lap.resets for lap in laps),
        "trials": len(laps),
    }
