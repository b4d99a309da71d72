"""Writes a file so that it replaces its predecessor only when it is complete. Every output goes through here."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from mt5bridge.errors import UserError


@contextmanager
def replacing(path: Path, *, private: bool = False, durable: bool = True) -> Iterator[BinaryIO]:
    """Gives a file that takes the place of `path`, and its permissions, if the block ends without an error.

    Only its owner may read a `private` file. One that is not `durable` is not flushed to the disk.
    """
    try:
        if path.exists() and not path.is_file():  # a pipe or a device, such as /dev/stdout, has nothing to lose
            with open(path, "wb") as file:
                yield file
            return
        target = path.resolve()  # a link stays a link
        target.parent.mkdir(parents=True, exist_ok=True)
        partial = target.with_name(f".{target.name[:100]}.{os.urandom(4).hex()}.part")
        try:
            with open(partial, "xb") as file:
                with suppress(OSError):  # there may be no predecessor, or no permissions on this file system
                    partial.chmod(0o600) if private else shutil.copymode(target, partial)
                yield file
                file.flush()
                if durable:
                    os.fsync(file.fileno())
            partial.replace(target)
        finally:
            with suppress(OSError):
                partial.unlink()
    except BrokenPipeError:
        raise
    except OSError as error:
        raise UserError(
            f"{path}: cannot write it ({error.strerror}). Make room on the disk, close any program that has it open, "
            "or choose another path."
        ) from None


def write_file(path: Path, content: str | bytes, *, private: bool = False, durable: bool = True) -> None:
    """Replaces `path` with `content`. Text is written as UTF-8."""
    with replacing(path, private=private, durable=durable) as file:
        file.write(content.encode() if isinstance(content, str) else content)
