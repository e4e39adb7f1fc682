"""Finding the application that `MODULE:NAME` names, and giving it the command line's settings."""

import importlib
import os
import sys
import traceback
from pathlib import Path
from types import ModuleType
from typing import Any

from fastapi import FastAPI

from turngate.protocol.errors import StartupError
from turngate.settings.sources.loading import command_line, with_flags
from turngate.settings.values import is_import_name


def import_app(name: str, config: Path | None, **flags: Any) -> FastAPI:
    """Raises `StartupError`. If the module fails, its traceback is printed first."""
    module_name, _, attribute = name.partition(":")
    if not is_import_name(name) or "." in attribute:
        raise StartupError(f"'{name}' is not MODULE:NAME; for `gateway` in myapp.py, write myapp:gateway")
    sys.path.insert(0, os.getcwd())
    with command_line(config, flags) as given:
        module = _import(module_name)
    apps = [key for key, value in vars(module).items() if _is_gateway(value)]
    if attribute not in apps:
        problem = (
            "is not an app from turngate.create_app()" if hasattr(module, attribute) else "does not exist"
        )
        hint = f"; did you mean {module_name}:{apps[0]}?" if apps else ""
        if isinstance(getattr(module, attribute, None), FastAPI):
            hint += " An app that mounts the gateway is served with uvicorn"
        raise StartupError(f"{name} {problem}{hint}")
    if config and not given.was_read:
        raise StartupError(f"--config has no effect, because {module_name} reads no configuration file")
    app: FastAPI = getattr(module, attribute)
    app.state.settings = with_flags(app.state.settings, flags)
    return app


def _import(name: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except StartupError:
        raise
    except (Exception, SystemExit) as error:
        if isinstance(error, ModuleNotFoundError) and f"{name}.".startswith(f"{error.name}."):
            raise StartupError(f"there is no module '{name}' in {os.getcwd()}, or installed") from None
        traceback.print_exception(error)
        raise StartupError(f"cannot import {name}: {type(error).__name__}: {error}") from None


def _is_gateway(value: object) -> bool:
    return isinstance(value, FastAPI) and hasattr(value.state, "code")
