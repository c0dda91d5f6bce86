"""Where Budwood keeps things."""

import os
from pathlib import Path

import platformdirs


def default_home() -> Path:
    """The folder for all of a user's data."""
    return _from_variable("BUDWOOD_HOME") or platformdirs.user_data_path("budwood")


def models_folder() -> Path:
    """The folder for models, which several homes may share. All of it can be made again."""
    return _from_variable("BUDWOOD_MODELS") or platformdirs.user_cache_path("budwood") / "models"


def _from_variable(name: str) -> Path | None:
    value = os.environ.get(name)
    return Path(value).expanduser() if value else None
