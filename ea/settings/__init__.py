"""Typed settings, checked once."""

from ea.settings.load import load_settings, settings_from
from ea.settings.schema import Settings, sections
from ea.settings.section import Scope

__all__ = ["Scope", "Settings", "load_settings", "sections", "settings_from"]
