"""Notices when the settings file no longer says what the running advisor does."""

from pathlib import Path

from ea.live.health import log
from ea.settings import Settings, load_settings
from mt5bridge.errors import UserError


class SettingsWatch:
    def __init__(self, settings: Settings, path: Path, preset: str | None) -> None:
        self.restart_needed = ""  # why, or nothing
        self._in_force, self._path, self._preset = _values(settings), path, preset
        self._seen: tuple[int, int] | None = None  # as for no file, so that one that is there is compared once

    def look(self) -> None:
        """Reads the file again if it was touched. A change of comments or layout needs no restart."""
        try:
            stat = self._path.stat()
            seen = stat.st_mtime_ns, stat.st_size
        except OSError:
            seen = None
        if seen != self._seen:
            self._seen, before = seen, self.restart_needed
            self.restart_needed = self._compare()
            if self.restart_needed and self.restart_needed != before:
                log.warning(self.restart_needed)

    def _compare(self) -> str:
        try:
            written = _values(load_settings(self._path, self._preset))
        except UserError as error:
            return f"The settings file has changed, and a restart would fail. The old settings stay in force. {error}"
        changed = [key for key, value in written.items() if value != self._in_force.get(key)]
        if not changed:
            return ""
        return f"{self._path} has changed ({', '.join(changed)}). Restart the advisor for that to take effect."


def _values(settings: Settings) -> dict[str, object]:
    """Each setting's value, by its dotted name."""
    values: dict[str, object] = {f"alerts.{name}": value for name, value in settings.alerts}
    for name, value in settings.model_dump().items():
        section = isinstance(value, dict) and name != "overrides"
        values |= {f"{name}.{key}": inner for key, inner in value.items()} if section else {name: value}
    return values
