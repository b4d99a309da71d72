"""The settings for a run that only closes positions, which no mistake in the file may prevent."""

from contextlib import suppress
from pathlib import Path

from ea.settings.load import load_settings, read_file, settings_from
from ea.settings.schema import Settings
from mt5bridge.errors import UserError

_ONLY_FOR_ENTRIES = ("strategy", "features", "model", "news")
_SALVAGED = ("terminal", "costs", "alerts")


def settings_for_exits(path: Path, preset: str | None) -> Settings:
    """Gives the file's settings without those of the model. Of a file with a mistake, it gives the sound sections."""
    try:
        settings = load_settings(path, preset)
    except UserError:
        return _salvaged(path)
    defaults = settings_from({})
    overrides = {
        name: {key: value for key, value in own.items() if key not in _ONLY_FOR_ENTRIES}
        for name, own in settings.overrides.items()
    }
    unset = {name: getattr(defaults, name) for name in _ONLY_FOR_ENTRIES}
    return settings.model_copy(update=unset | {"overrides": overrides})


def _salvaged(path: Path) -> Settings:
    settings = settings_from({})
    for name in _SALVAGED:
        with suppress(UserError):
            section = getattr(settings_from({name: read_file(path).get(name) or {}}), name)
            settings = settings.model_copy(update={name: section})
    return settings
