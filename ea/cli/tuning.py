"""`ea tune`."""


def tune() -> None:
    """Search for better settings, and judge them on unseen bars."""
