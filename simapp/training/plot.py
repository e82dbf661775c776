"""Pictures, as PNG: a run's reward and completion, and a reward function over its track."""

import io
from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

if TYPE_CHECKING:
    from simapp.sim.tracks import Track
    from simapp.training.reward_trial import ScriptedLap
    from simapp.training.trainer import Progress


def plot_training(progress: Progress) -> bytes:
    figure = Figure(figsize=(8, 6), layout="constrained")
    driven = [each for each in progress.iterations if each.episodes]
    evaluated = {each.checkpoint: each.evaluation for each in progress.iterations if each.evaluation}
    panels = {"reward": "Mean reward of an episode", "progress": "Mean completion, %"}
    for axes, (name, label) in zip(figure.subplots(2, sharex=True), panels.items(), strict=True):
        axes.plot([each.checkpoint for each in driven], [getattr(each, name) for each in driven], ".-")
        axes.plot(list(evaluated), [evaluation[name] for evaluation in evaluated.values()], ".-")
        axes.axvline(progress.best, color="0.5", linestyle=":")
        axes.set_ylabel(label)
        axes.spines[["top", "right"]].set_visible(False)
    axes.set(xlabel="Checkpoint", ylim=(0, 104))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    labels = "training", "evaluation", "best checkpoint"
    figure.legend(axes.lines, labels, loc="outside upper center", ncols=3, frameon=False)
    return _png(figure)


def plot_reward(laps: Mapping[str, ScriptedLap], track: Track) -> bytes:
    figure = Figure(figsize=(11, 7.5), layout="constrained")
    # A bonus for finishing would leave every other step the same colour, so the extremes are clipped.
    colours = Normalize(
        *np.percentile(np.concatenate([lap.rows["reward"] for lap in laps.values()]), (1, 99))
    )
    for axes, (name, lap) in zip(figure.subplots(2, 2).flat, laps.items(), strict=True):
        axes.plot(track.rows[:, 2::2], track.rows[:, 3::2], color="0.7", linewidth=1)
        dots = axes.scatter(lap.rows["x"], lap.rows["y"], 14, lap.rows["reward"], norm=colours, zorder=2)
        axes.set(aspect="equal", title=f"{name.capitalize()}: {lap.total:.4g} in all, {lap.mean:.3g} a step")
        axes.set_axis_off()
    figure.colorbar(dots, ax=figure.axes, label="Reward of a step", shrink=0.6, extend="both")
    return _png(figure)


def _png(figure: Figure) -> bytes:
    figure.savefig(file := io.BytesIO(), format="png", dpi=120)
    return file.getvalue()
