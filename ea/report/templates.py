"""The pages' templates, styles and scripts."""

from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined, Template

from ea.wording import amount
from mt5bridge.timeframes import stamp

_ASSETS = Path(__file__).with_name("assets")


def template(name: str) -> Template:
    environment = Environment(
        loader=FileSystemLoader(_ASSETS), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    environment.filters |= {"amount": amount, "signed": signed, "when": lambda time: stamp(time)[:16]}
    return environment.get_template(name)


def asset(name: str) -> str:
    return (_ASSETS / name).read_text(encoding="utf-8")


def signed(value: float, digits: int = 8) -> str:
    return amount(round(value, digits), signed=True) if round(value, digits) else "0.00"
