import logging

import pytest

from tests.live.rig import Rig


@pytest.fixture
def rig(tmp_path, caplog):
    """Makes a `Rig`, with its advisor started unless `start` is false."""
    caplog.set_level(logging.INFO, "ea")
    made = []

    def make(*args, start=True, **options):
        caplog.clear()
        made.append(Rig(tmp_path / f"state{len(made)}", caplog, *args, **options))
        if start:
            made[-1].start()
        return made[-1]

    yield make
    for one in made:
        one.stop()


@pytest.fixture(params=[True, False], ids=["hedging", "netting"])
def hedging(request):
    return request.param
