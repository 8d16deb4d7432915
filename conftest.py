import gc

import numpy as np
import pytest

import shapemetrics as sm


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Collection imports millions of objects that live to the end. The garbage collector need not look at them."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


@pytest.fixture(autouse=True)
def _doctest_setting(request, doctest_namespace):
    """Examples in docstrings may use `sm` and `np`, and write to the current folder."""
    if isinstance(request.node, pytest.DoctestItem):
        doctest_namespace.update(sm=sm, np=np)
        request.getfixturevalue("monkeypatch").chdir(request.getfixturevalue("tmp_path"))
