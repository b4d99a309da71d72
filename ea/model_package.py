"""Explains, in one message, a `model` of the user's that hides this project's package of that name."""

import sys
from importlib.util import find_spec
from pathlib import Path

from mt5bridge.errors import UserError


def require_our_model_package() -> None:
    spec = sys.modules["model"].__spec__ if "model" in sys.modules else find_spec("model")
    origin = Path(spec.origin) if spec and spec.origin else None
    if not (origin and origin.with_name("kernels").is_dir()):
        raise UserError(
            f"Your own `model` ({origin or 'already imported'}) hides the advisor's package of that name. Rename it, "
            "or work in another folder, and start Python again."
        )
