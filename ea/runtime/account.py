"""The account that a state folder is held to."""

from contextlib import suppress

from ea.journal import reading
from ea.runtime.state_dir import StateDir, read_text
from ea.settings.schema import TerminalSettings
from mt5bridge.errors import UserError


def remembered_account(folder: StateDir, terminal: TerminalSettings) -> str | None:
    """The account last traded from the folder, unless terminal.login or terminal.server names another."""
    identity = read_text(folder.account).strip() or _in_last_journal(folder)
    login, _, server = identity.partition(" on ")
    same = str(terminal.login or login) == login and (terminal.server or server).casefold() == server.casefold()
    return identity if identity and same else None


def _in_last_journal(folder: StateDir) -> str:
    for path in folder.journals(folder.mode):
        with suppress(UserError), reading(path) as journal:
            if start := journal.last_start():
                return start.account.identity
    return ""
