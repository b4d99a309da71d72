"""The `ea` command. Each command imports what it needs when it runs, so that the light ones start quickly."""

import gc
import io
import os
import sys
from typing import NoReturn

from ea import COLLECT_EVERY
from mt5bridge.errors import UserError


def main() -> None:
    gc.set_threshold(COLLECT_EVERY)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # we multiply no matrices, and its idle threads spin at first
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")  # a broker's text may not fit the console's code page
    try:
        from ea.cli.app import app  # the trading process imports this module too, and has no use for the commands

        app(prog_name="ea")
    except KeyboardInterrupt:
        sys.exit(130)
    except UserError as error:
        _fail(str(error))
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}." if error.filename else f"{error}.")
    finally:
        gc.freeze()  # spares the collections at exit


def _fail(message: str) -> NoReturn:
    print(f"Error: {message}", file=sys.stderr)
    sys.exit(1)
