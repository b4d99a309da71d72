"""The `ea` command. Each command imports what it needs when it runs, so that the light ones start quickly."""

import atexit
import gc
import io
import os
import shutil
import signal
import sys
import tempfile
from typing import NoReturn

from ea import COLLECT_EVERY
from mt5bridge.errors import UserError


def main() -> None:
    gc.set_threshold(COLLECT_EVERY)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # we multiply no matrices, and its idle threads spin at first
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")  # a broker's text may not fit the console's code page
    # As an exception, so that a search ends its workers and no output is left half written.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        _find_cache_folder()
        from ea.cli.app import app  # the trading process imports this module too, and has no use for the commands

        app(prog_name="ea")
    except KeyboardInterrupt:
        sys.exit(130)
    except UserError as error:
        _fail(str(error))
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}." if error.filename else f"{error}.")
    except MemoryError:
        _fail("There is not enough memory. Use fewer bars, symbols or inputs, or close other programs.")
    finally:
        gc.freeze()  # spares the collections at exit


def _find_cache_folder() -> None:
    """Gives numba somewhere to keep compiled code, since it refuses to start without."""
    places = os.path.dirname(__file__), os.path.expanduser("~")
    if "NUMBA_CACHE_DIR" not in os.environ and not any(os.access(place, os.W_OK) for place in places):
        folder = os.environ["NUMBA_CACHE_DIR"] = tempfile.mkdtemp()
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
        print("Compiled code cannot be kept, so each start is slow. Set NUMBA_CACHE_DIR to a folder.", file=sys.stderr)


def _fail(message: str) -> NoReturn:
    print(f"Error: {message}", file=sys.stderr)
    sys.exit(1)
