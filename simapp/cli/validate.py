"""simapp validate"""

import json
import os
from typing import TYPE_CHECKING

import click

from simapp.cli.options import with_settings
from simapp.errors import EXIT_SYSTEM_ERROR, VALIDATION_WORKER, GenericNonFatalException, log_and_exit

if TYPE_CHECKING:
    from simapp.models.validation import Report
    from simapp.settings import Settings

_EXAMPLES = """\b
Examples:
  simapp validate my-model.tar.gz
  simapp validate s3://bucket/my-model --json"""


@click.command("validate", epilog=_EXAMPLES)
@click.argument("model")
@click.option("--json", "as_json", is_flag=True, help="Print JSON, for a model that is not valid too.")
@with_settings()
def command(model: str, as_json: bool, settings: Settings) -> None:
    """Say what a model is, or exactly what is wrong with it.

    MODEL is a folder, an s3:// prefix, an archive or a sample's name.
    """
    from simapp.models.validation import validate_model

    try:
        report = validate_model(model, settings=settings)
    except GenericNonFatalException as error:
        if as_json:
            fields = {"code": error.error_code, "name": error.error_name, "message": error.error_msg}
            click.echo(json.dumps({"valid": False, "location": model, "error": fields}, indent=2))
        if os.environ.get("IS_MODEL_VALIDATION"):
            try:
                log_and_exit(
                    error.error_msg, VALIDATION_WORKER, error.error_code, fault_code=error.fault_code
                )
            except SystemExit:
                # Upstream's validation exits with 1 whoever is at fault; the line holds the code.
                raise SystemExit(EXIT_SYSTEM_ERROR) from None
        raise
    click.echo(json.dumps(report.to_mapping(), indent=2) if as_json else _describe(report))


def _describe(report: Report) -> str:
    from simapp.models.actions import DiscreteActions

    metadata, actions = report.metadata, report.metadata.actions
    if isinstance(actions, DiscreteActions):
        kind, (steering, speed) = f"{len(actions.choices)} discrete", zip(*actions.choices, strict=True)
    else:
        kind, steering, speed = "continuous", actions.steering, actions.speed
    ranges = f"{min(steering):g} to {max(steering):g} degrees, {min(speed):g} to {max(speed):g} m/s"
    rows = {
        "Version": f"{metadata.kit.version} ({metadata.kit.generation} car)",
        "Sensors": ", ".join(metadata.kit.shapes),
        "Network": f"{metadata.network}, {report.parameters:,} weights",
        "Algorithm": metadata.algorithm,
        "Actions": f"{kind}: {ranges}",
    }
    rows |= {which.title(): f"{name} ({digest[:12]})" for which, (name, digest) in report.checkpoints.items()}
    lines = [f"{report.location} is valid.", *(f"  {label:<10} {text}" for label, text in rows.items())]
    return "\n".join([*lines, *(f"Warning: {warning}" for warning in report.warnings)])
