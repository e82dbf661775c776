"""simapp train"""

from typing import TYPE_CHECKING, Any

import click

from simapp.cli.options import with_settings

if TYPE_CHECKING:
    from simapp.settings import Settings

_EXAMPLES = """\b
Examples:
  simapp train --reward reward.py --track meadow --out my-model --minutes 3
  simapp train --from my-model --track meadow --track orchard --out s3://bucket/better"""


@click.command("train", epilog=_EXAMPLES)
@click.option("--out", required=True, metavar="LOCATION", help="The model's folder or s3:// prefix.")
@click.option("--reward", metavar="FILE", help="A reward function. Default: stay near the centre line.")
@click.option("--track", "tracks", multiple=True, metavar="TRACK", help="Repeat it to train on several.")
@click.option("--metadata", metavar="FILE", help="A model_metadata.json: sensors, network and actions.")
@click.option("--hyperparameters", metavar="FILE", help="A hyperparameters.json.")
@click.option("--from", "from_model", metavar="MODEL", help="Start from this PPO model's --checkpoint.")
@click.option(
    "--minutes",
    type=click.FloatRange(0),
    default=10,
    show_default=True,
    metavar="M",
    help="How long to learn.",
)
@click.option(
    "--workers",
    type=click.IntRange(0, 1000),
    metavar="N",
    help="Rollout workers to start. Default: NUM_WORKERS if above 1, or one for each core up to 4.",
)
@click.option("--address", metavar="HOST:PORT|auto|local", help="Place the workers on this Ray cluster.")
@with_settings("checkpoint", "seed", kind="training")
def command(out: str, address: str | None, settings: Settings, **options: Any) -> None:
    """Train a model with PPO. The same command resumes it."""
    from simapp.cli.training_display import TrainingDisplay
    from simapp.jobs.train import train

    if address:
        from simapp.fleet.rollouts import on_ray

        options["start_workers"] = on_ray(address)
    with TrainingDisplay(options["minutes"]) as display:
        progress = train(
            out,
            settings,
            from_checkpoint=settings.eval_checkpoint,
            report=display.update,
            **options,
        )
    display.conclude(progress, out)
