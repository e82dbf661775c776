"""A simulation worker for DeepRacer models."""

from importlib import import_module

__version__ = "0.2.0"

# Each name is imported on first use, so that a program pays only for the parts that it needs.
_HOMES = {
    "CheckpointSync": "simapp.models.sync",
    "GenericNonFatalException": "simapp.errors",
    "S3Client": "simapp.cloud.s3",
    "Worker": "simapp.worker.loop",
    "load_policy": "simapp.models.policy",
    "log_and_exit": "simapp.errors",
    "process_car_control_msg": "simapp.messages",
    "race": "simapp.jobs.race",
    "validate_json_input": "simapp.validation",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'simapp' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
