"""Finds the journal, and the symbol in it, that a command is asked about."""

from pathlib import Path
from typing import NamedTuple

from ea.journal import reading
from ea.runtime.state_dir import StateDir
from ea.settings import Settings
from mt5bridge.errors import UserError
from mt5bridge.symbol_names import names_for, same_symbol


class JournalFile(NamedTuple):
    """A journal in the state folder."""

    path: Path
    mode: str  # live or paper
    account: str  # login and server; empty until the advisor has started on a symbol

    def __str__(self) -> str:
        return f"the {self.mode} run of account {self.account}" if self.account else f"a {self.mode} run"


def choose(settings: Settings, mode: str | None, account: str | None) -> tuple[JournalFile, list[JournalFile]]:
    """Picks the last written journal that fits, and lists the others. `account` is a login or part of a name."""
    folder = StateDir(settings)
    every = [_look_at(path) for path in folder.journals()]
    if not every:
        raise UserError(
            f"No advisor with magic number {settings.magic} has run from {folder.root}. Start one with "
            "`ea run --paper`, or name its settings file with --config."
        )
    fitting = [each for each in every if mode in (None, each.mode)]
    if account:
        by_login = [each for each in fitting if each.account.partition(" ")[0] == account]
        fitting = by_login or [each for each in fitting if account.casefold() in each.account.casefold()]
    if not fitting:
        raise UserError(f"No journal fits. Choose with --paper, --live or --account: {'; '.join(map(str, every))}.")
    return fitting[0], [each for each in every if each != fitting[0]]


def _look_at(path: Path) -> JournalFile:
    """Describes a journal, even one that cannot be read: that matters only if it is the one chosen."""
    try:
        with reading(path) as journal:
            saved = journal.last_start()
    except UserError:
        saved = None
    return JournalFile(path, path.name.partition("-")[0], saved.account.identity if saved else "")


def no_decision(path: Path) -> UserError:
    return UserError(f"{path} holds no decision yet. `ea status` says what the advisor is waiting for.")


def named(wanted: str, names: list[str]) -> str | None:
    """Finds the symbol that `wanted` means, where one of the two may carry a broker's suffix."""
    alike = names_for(wanted, names) or [name for name in names if same_symbol(name, wanted)]
    return alike[0] if len(alike) == 1 else None
