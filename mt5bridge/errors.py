"""Errors, named by the response that they need."""


class UserError(Exception):
    """Stop: a person must change something. The message names the cause and the cure."""


class TerminalError(Exception):
    """Try again later: a call failed, so what it asked about is unknown."""


class LinkLost(TerminalError):
    """Connect again: the pipe to the terminal is dead."""
