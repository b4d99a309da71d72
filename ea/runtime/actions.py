"""Pause, resume and close-all for the page and the chat. Each is carried out, and words what really happened."""

from collections.abc import Callable
from typing import NamedTuple

from ea.runtime import control
from ea.runtime.control import Switched
from ea.runtime.registry import Listing
from ea.wording import counted
from mt5bridge.errors import UserError


class Answer(NamedTuple):
    done: bool
    text: str
    details: list[str]


def pause(advisor: Listing) -> Answer:
    return _switched(control.pause(advisor), "pause", "It makes no entries, even after a restart.")


def resume(advisor: Listing) -> Answer:
    results = control.resume(advisor)
    stands = results[0].reached and control.stays_halted(advisor)
    return _switched(results, "resume", "It is still halted, for the reason above." if stands else "")


def close_all(advisor: Listing) -> Answer:
    failed = "Not every position is confirmed closed: see the terminal."
    try:
        result = control.close_all(advisor)
    except UserError as error:
        return Answer(False, failed, [str(error)])
    if not result.done:
        left = [f"Open when last seen: {position}" for position in result.left]
        going_on = ["The advisor keeps trying."] if control.status(advisor).running else []
        return Answer(False, failed, [*left, *result.problems, *going_on])
    closed = f"Closed {counted(len(result.closed), 'position')}" if result.closed else "None of its positions was open"
    unsaved = [f"The pause could not be saved, so a new start would trade: {result.unsaved}"] if result.unsaved else []
    return Answer(True, f"{closed}, and it is paused.", [*result.closed, *unsaved])


def _switched(results: list[Switched], word: str, meaning: str) -> Answer:
    own, *sharing = results
    details = [
        f"NOT {word}d: the {each.advisor}. {each.refusal}" if each.refusal else f"Also {word}d: the {each.advisor}."
        for each in sharing
    ]
    if own.refusal:
        return Answer(False, f"Not {word}d. {own.refusal}", details)
    if not own.running:
        saved = f"could not be saved: {own.unsaved}" if own.unsaved else "is saved for its next start."
        return Answer(not own.unsaved, f"The advisor is not running. The {word} {saved}", details)
    if own.unsaved:
        return Answer(True, f"{word.title()}d, but only while it runs: {own.unsaved}", details)
    return Answer(True, f"{word.title()}d. {meaning}".strip(), details)


ACTIONS: dict[str, Callable[[Listing], Answer]] = {"pause": pause, "resume": resume, "close-all": close_all}
