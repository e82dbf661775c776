"""simapp control"""

import click

_MODES = ("model_speed", "abs", "multiplier", "percent_max", "offset")
_EXAMPLES = """\b
Examples:
  simapp control 'http://127.0.0.1:8080/#token=…' pause
  simapp control 'http://127.0.0.1:8080/#token=…' multiplier 1.2 --car 1"""


# Without that setting, a negative value would be taken for an option.
@click.command("control", epilog=_EXAMPLES, context_settings={"ignore_unknown_options": True})
@click.argument("link")
@click.argument(
    "order", metavar="ORDER", type=click.Choice(["pause", "resume", *_MODES], case_sensitive=False)
)
@click.argument("value", type=float, required=False)
@click.option("--car", type=click.IntRange(0), default=0, metavar="N", help="Which car, counting from 0.")
def command(link: str, order: str, value: float | None, car: int) -> None:
    """Steer a live race. LINK is the steering link that --live showed.

    \b
    ORDER is one of:
      pause, resume    Hold the car, or let it go. The clock keeps running.
      model_speed      Drive at the model's own speed.
      abs V            Drive at V m/s.
      multiplier V     Multiply the model's speed by V.
      offset V         Add V m/s to the model's speed.
      percent_max V    Drive at the share V, from 0 to 1, of 4 m/s.
    """
    if (value is None) == (order in _MODES[1:]):
        raise click.UsageError(f"{order} takes {'a' if value is None else 'no'} value.")
    if order == "percent_max" and value and not 0 <= value <= 1:
        raise click.UsageError("percent_max takes a share from 0 to 1, such as 0.25 for 25%.")
    from simapp.cli.display import plain
    from simapp.live.client import steer

    payload = (
        {"speedMode": order, "speedValue": str(value or 0)} if order in _MODES else {"statusMode": order}
    )
    alias, step = steer(link, payload, car)
    click.echo(f"It acted on {plain(alias)} at step {step}.")
