"""Writes settings as a commented file."""

from collections.abc import Iterator

import yaml
from pydantic_core import to_jsonable_python

from ea.settings.schema import Settings
from ea.settings.section import Given, Section

_HEADER = """\
# Settings of the Expert Advisor. Every setting has a default, shown here behind "# ".
# To change one, remove the "# " in front of it and edit the value.
"""


def settings_text(given: Given | None = None) -> str:
    """Every setting with its meaning. Those in `given` are set, and the rest are comments that show the default."""
    return _HEADER + "".join(f"{line}\n" for line in _lines(Settings, given or {}, ""))


def _lines(section: type[Section], given: Given, indent: str) -> Iterator[str]:
    for name, field in section.model_fields.items():
        if not indent:
            yield ""
        if isinstance(field.default, Section):
            yield f"{indent}{name}:"
            yield from _lines(type(field.default), given.get(name) or {}, indent + "  ")
        else:
            mark = "" if name in given else "# "
            line = f"{indent}{mark}{name}: {spelled(given.get(name, field.default))}"
            yield f"{line:<34}  # {field.description}"


def spelled(value: object) -> str:
    """Gives a value as a settings file writes it."""
    listed = yaml.safe_dump([to_jsonable_python(value)], default_flow_style=True, width=10**6, allow_unicode=True)
    return listed.strip()[1:-1]
