import errno
from pathlib import Path

import h5py
import pytest

from shapemetrics import InputError, __version__
from shapemetrics.sources.files import cached, forget, reading

MB = 10**6


@pytest.fixture
def parses():
    """Asks the cache for an item of some size, and says whether it had to be made."""
    path = Path("file").absolute()
    path.touch()
    forget()

    def ask(name, size=1):
        made = []
        cached(path, name, lambda: made.append(name), lambda value: size)
        return bool(made)

    yield ask
    forget()


def test_the_least_recently_used_of_65_items_goes(parses):
    for name in [*range(64), 0, 64]:
        parses(name)
    assert [parses(name) for name in (0, 2, 64, 1)] == [False, False, False, True]


def test_the_largest_item_is_outside_the_budget(parses):
    for name, size in (("a", 30 * MB), ("b", 30 * MB), ("vast", 900 * MB)):
        parses(name, size)
    assert not parses("a")
    parses("c", 30 * MB)
    assert [parses(name) for name in ("vast", "a", "c", "b")] == [False, False, False, True]


def test_nested_blocks_name_the_innermost_file():
    with pytest.raises(InputError, match=r"^Cannot read 'inner'\. Bad\.$"), reading("outer"), reading("inner"):
        raise InputError("Bad.")


def test_the_file_is_named_whatever_the_message_says():
    with pytest.raises(InputError, match=r"^Cannot read 'x'\. Cannot read a thing\.$"), reading("x"):
        raise InputError("Cannot read a thing.")


@pytest.mark.parametrize(
    ("fail", "message"),
    [
        (lambda: h5py.File("x", driver="nonesuch"), f"ValueError in h5py {h5py.__version__}: "),
        (lambda: h5py.nonesuch, f"AttributeError in h5py {h5py.__version__}: "),
        (lambda: __import__("h5py.nonesuch"), f"ModuleNotFoundError in h5py {h5py.__version__}: "),
        (lambda: [][0], f"IndexError in shapemetrics {__version__}.*report it as a bug"),
    ],
)
def test_an_exception_is_reported_with_its_library(fail, message):
    with pytest.raises(InputError, match=rf"^Cannot read 'x'\. {message}"), reading("x"):
        fail()


@pytest.mark.parametrize(("number", "message"), [(errno.EAGAIN, "locked it"), (errno.EIO, "system could not read")])
def test_the_system_is_not_the_file(number, message):
    with pytest.raises(InputError, match=message), reading("x"):
        raise OSError(number, "no")
