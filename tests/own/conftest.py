import pytest

from ea.strategy.own import search


@pytest.fixture(autouse=True)
def _search_of_fixed_length(request, monkeypatch):
    """The search for rare leaks is limited by CPU time. Here it is whole where a test is `thorough`, else short."""
    seconds = 60.0 if "thorough" in request.fixturenames else 0.0
    monkeypatch.setattr(search, "_CUTTING_SECONDS", seconds)
    monkeypatch.setattr(search, "_NUDGING_SECONDS", seconds)


@pytest.fixture
def thorough():
    pass
