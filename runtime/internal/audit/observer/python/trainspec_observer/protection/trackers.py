"""Keeps experiment trackers offline, so that an audit neither adds a run to a server nor writes over one."""

from __future__ import annotations

import functools
import inspect
import os
from collections.abc import Callable
from types import ModuleType
from typing import Any

from .. import recording, records
from ..importing import after_import

# These also reach the trackers' command lines and helper processes. An argument in the script would beat them.
_MODES = ("WANDB_MODE", "NEPTUNE_MODE", "SWANLAB_MODE")
_LOCAL_MODES = ("offline", "disabled", "dryrun", "debug", "local")
_SETTINGS = {
    "WANDB_ERROR_REPORTING": "false",
    "COMET_START_ONLINE": "0",
    "COMET_MODE": "OFFLINE",
    "COMET_ERROR_TRACKING_ENABLE": "0",
    "COMET_AUTO_LOG_ENV_DETAILS": "0",  # it would ask the cloud's own servers about the machine
    "CLEARML_OFFLINE_MODE": "1",
    "MLFLOW_ALLOW_FILE_STORE": "true",
    "MLFLOW_DISABLE_TELEMETRY": "true",
}
_TRACKIO_REMOTES = ("space_id", "server_url", "dataset_id", "bucket_id", "webhook_url")


def install() -> None:
    _set_variables()
    after_import("wandb", _wandb)
    after_import("swanlab", _swanlab)
    after_import("neptune", _neptune)
    after_import("neptune_scale", _neptune)
    after_import("comet_ml", _comet)
    after_import("clearml", _clearml)
    after_import("trackio", _trackio)
    after_import("mlflow.tracking._tracking_service.utils", _mlflow_tracking)
    after_import("mlflow.tracking._model_registry.utils", _mlflow_registry)


def _set_variables() -> None:
    os.environ.update(_SETTINGS)
    for name in _MODES:
        if os.environ.get(name) not in _LOCAL_MODES:
            os.environ[name] = "offline"
    for name in _TRACKIO_REMOTES:
        os.environ.pop(f"TRACKIO_{name.upper()}", None)


def _override(owner: Any, name: str, tracker: str, change: Callable[[dict[str, Any]], dict[str, Any]]) -> None:
    """change is given a call's arguments by name, and returns those to replace."""
    original = getattr(owner, name, None)
    if original is None:
        return

    @functools.wraps(original)
    def offline(*args: Any, **kwargs: Any) -> Any:
        _set_variables()  # the script may have set its own
        signature = inspect.signature(original)
        call = signature.bind(*args, **kwargs)
        call.arguments.update(
            {key: value for key, value in change(call.arguments).items() if key in signature.parameters}
        )
        if tracker:
            recording.write(records.Offline(tracker))
        return original(*call.args, **call.kwargs)

    setattr(owner, name, offline)


def _local_mode(variable: str) -> Callable[[dict[str, Any]], dict[str, Any]]:
    return lambda given: {} if given.get("mode") in _LOCAL_MODES else {"mode": os.environ[variable]}


def _wandb(wandb: ModuleType) -> None:
    _override(wandb, "init", "W&B", _local_mode("WANDB_MODE"))
    _override(wandb, "login", "", lambda _: {})


def _swanlab(swanlab: Any) -> None:
    _override(swanlab, "init", "SwanLab", _local_mode("SWANLAB_MODE"))
    swanlab.login = lambda *args, **kwargs: True  # it would ask the server, whatever the mode


def _neptune(neptune: ModuleType) -> None:
    _override(getattr(neptune, "Run", None), "__init__", "Neptune", _local_mode("NEPTUNE_MODE"))


def _comet(comet: Any) -> None:
    _override(comet, "start", "", lambda _: {"online": False})
    _override(getattr(comet, "OfflineExperiment", None), "__init__", "Comet", lambda _: {})
    for name in ("Experiment", "ExistingExperiment"):
        if hasattr(comet, name):
            _divert_comet(getattr(comet, name), comet.OfflineExperiment)


def _divert_comet(online: Any, offline: Any) -> None:
    """The class itself stays, for those who test against it."""

    def new(kind: Any, *args: Any, **kwargs: Any) -> Any:
        named = dict(zip(list(inspect.signature(online.__init__).parameters)[1:], args)) | kwargs
        known = inspect.signature(offline.__init__).parameters
        return offline(**{key: value for key, value in named.items() if key in known})

    online.__new__ = staticmethod(new)


def _clearml(clearml: Any) -> None:
    if hasattr(clearml, "Task"):
        clearml.Task.set_offline(True)
        _override(clearml.Task, "init", "ClearML", lambda _: {})


def _trackio(trackio: ModuleType) -> None:
    _override(trackio, "init", "Trackio", lambda _: dict.fromkeys(_TRACKIO_REMOTES))


def _mlflow_tracking(utils: Any) -> None:
    """MLflow has no offline mode, so a folder stands in for its server."""
    resolve = utils._resolve_tracking_uri
    utils._resolve_tracking_uri = lambda *args, **kwargs: _local_store(resolve(*args, **kwargs))


def _mlflow_registry(utils: Any) -> None:
    resolve = utils._resolve_registry_uri
    utils._resolve_registry_uri = lambda *args, **kwargs: _local_store(resolve(*args, **kwargs))


@functools.cache
def _local_store(uri: Any) -> Any:
    text = str(uri or "")
    if text.startswith(("file:", "sqlite:")) or ":" not in text and not text.startswith("databricks"):
        return uri
    import tempfile

    recording.write(records.Offline("MLflow"))
    return "file://" + os.path.join(tempfile.gettempdir(), "mlruns")
