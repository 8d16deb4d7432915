import pytest

from shapemetrics.engine import plan
from shapemetrics.engine.run import Run


@pytest.fixture
def small_tiles(monkeypatch):
    """Cut even a small collection into many tiles."""
    monkeypatch.setattr(plan, "_LARGEST_BLOCK", 3)


@pytest.fixture
def computed(monkeypatch):
    """The number of pairs that each pass of the engine had to compute."""
    counts, compare = [], Run.compare_remaining

    def counting(run, *arguments):
        counts.append(run.matrix.remaining())
        compare(run, *arguments)

    monkeypatch.setattr(Run, "compare_remaining", counting)
    return counts
