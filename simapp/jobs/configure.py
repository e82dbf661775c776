"""Gathers the settings of a command from its file, the environment and its flags."""

import logging
import os
from collections.abc import Mapping
from typing import Any

from simapp.errors import UserError, misnamed
from simapp.jobs.launch.params import MAX_PARAMS_BYTES, parse_params
from simapp.locations import Location
from simapp.resources import schema
from simapp.settings import OTHER_NAMES, Settings, environment_layer, load_settings

_log = logging.getLogger(__name__)


def configure(params: str | None, *overrides: Mapping[str, Any], kind: str = "league") -> Settings:
    """Later wins: the defaults, the `params` file, the environment, then `overrides`.

    The file may be a launcher's. Only its settings count: the command says what to read and where to write.
    """
    _check_variables()
    layers = [environment_layer(), *overrides]
    if params:
        from simapp.cloud.storage import Storage

        storage = Storage(load_settings(*layers, kind=kind))
        file = parse_params(storage.read(Location.parse(params), limit=MAX_PARAMS_BYTES), params)
        if file.unknown:
            raise UserError("\n".join(file.unknown))
        if unused := sorted([*file.job, *file.idle]):
            _log.warning("These keys of %s have no effect on this command: %s.", params, ", ".join(unused))
        layers.insert(0, file.settings)
    return load_settings(*layers, kind=kind)


def _check_variables() -> None:
    """Other programs set SIMAPP_* variables too, so only a clear slip is refused."""
    given = [name.removeprefix("SIMAPP_") for name in os.environ if name.startswith("SIMAPP_")]
    for name, meant in misnamed(given, schema("settings")["properties"], OTHER_NAMES).items():
        raise UserError(f"SIMAPP_{name} is not a setting. Did you mean SIMAPP_{meant}?")
