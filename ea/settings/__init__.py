"""Typed settings, checked once."""

from ea.settings.load import load_settings, settings_from
from ea.settings.schema import Settings

__all__ = ["Settings", "load_settings", "settings_from"]
