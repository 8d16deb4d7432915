"""A line in the registry is all that a metric needs to reach the command line and the report."""

import dataclasses
import html
import subprocess
import sys
from dataclasses import make_dataclass
from typing import Literal

import numpy as np
import pytest
from cyclopts import App, CycloptsError, Parameter

from shapemetrics.cli.flags.metric import MetricFlags, flags_dataclass
from shapemetrics.cli.main import build_app
from shapemetrics.core.spec import option, option_fields, required_option
from shapemetrics.metrics.registry import METRIC_CLASSES
from tests.samples import related

TOY = """
from dataclasses import dataclass

import numpy as np

from shapemetrics.core.metric import Metric
from shapemetrics.core.spec import option
from shapemetrics.core.traits import Citation, Description, Traits
from shapemetrics.metrics.methods.unaligned import UnalignedMethod, VectorComparer
from shapemetrics.support.checks import check_number

_SOURCE = Citation("Toy 2030", "Toy (2030). A reference made up for this test.")


@dataclass(frozen=True, repr=False, kw_only=True)
class Activity(Metric):
    exponent: float = option(1.0, "The power of each response.")

    def __post_init__(self):
        self._set(exponent=check_number("exponent", self.exponent, 0))

    def _method(self):
        traits = Traits(takes="responses", kind="distance", ground="euclidean")
        description = Description(f"their mean activity to the power {self.exponent:g} ({_SOURCE.key})", (_SOURCE,))
        return ActivityMethod(self, traits, description, space=None)


class ActivityMethod(UnalignedMethod):
    def matrix(self, representation):
        return (np.abs(representation.matrix()) ** self.metric.exponent).mean(axis=1)

    def in_sample(self, job):
        return VectorComparer(self.matrix, "euclidean", job)
"""

# The flags are made when the command is imported, so the toy joins the package in a process of its own.
PROGRAM = """
import shapemetrics.metrics.registry

shapemetrics.metrics.__path__.append(".")
from shapemetrics.metrics.activity import Activity

shapemetrics.metrics.registry.METRIC_CLASSES["activity"] = Activity
from shapemetrics.cli.main import run

run()
"""

NETWORKS = related([4, 5, 3], 20)


@pytest.fixture
def compare_with_toy(tmp_path):
    (tmp_path / "activity.py").write_text(TOY)
    for k, X in enumerate(NETWORKS):
        np.save(tmp_path / f"{k}.npy", X)
    command = [sys.executable, "-c", PROGRAM, "compare", "*.npy", "--out", "out"]
    return lambda flags: subprocess.run([*command, *flags.split()], cwd=tmp_path, capture_output=True, encoding="utf-8")


def words(text):
    return " ".join(text.replace("│", " ").split())


def test_a_new_metric_goes_from_its_flags_to_the_report(compare_with_toy, tmp_path):
    outcome = compare_with_toy("--metric activity --exponent 3 --no-chance")
    assert (outcome.returncode, outcome.stderr) == (0, "")
    assert "3 distances under Activity(exponent=3.0)\n" in outcome.stdout

    activity = np.array([(np.abs(X) ** 3).mean(axis=1) for X in NETWORKS])
    written = np.loadtxt(tmp_path / "out/distances.csv", delimiter=",", skiprows=1, usecols=(1, 2, 3))
    np.testing.assert_allclose(written, np.linalg.norm(activity[:, None] - activity, axis=-1), rtol=1e-10)

    page = html.unescape((tmp_path / "out/report.html").read_text(encoding="utf-8"))
    assert "(20 stimuli, 3 to 5 neurons) by their mean activity to the power 3 (Toy 2030)." in page
    assert "with the metric Activity(exponent=3.0)." in page
    assert "<li>Toy (2030). A reference made up for this test.</li>" in page


def test_a_new_metric_is_in_the_help(compare_with_toy):
    text = words(compare_with_toy("--help").stdout)
    assert " or activity." in text
    assert "--exponent FLOAT For activity (default 1): the power of each response." in text


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--exponent 2", "--exponent does not apply to --metric procrustes. Drop it, or choose one of: activity."),
        ("--metric activity --exponent=-1", "--exponent must be a number"),
    ],
)
def test_a_new_flag_is_refused_like_the_others(compare_with_toy, flags, message):
    outcome = compare_with_toy(flags)
    assert outcome.returncode == 1
    assert outcome.stderr.startswith(f"error: {message}")


def test_every_option_of_every_metric_has_a_flag():
    options = {field.name for metric in METRIC_CLASSES.values() for field in dataclasses.fields(metric)}
    assert options - {"random_state"} == set(vars(MetricFlags())) - {"metric"}


def test_every_flag_is_explained_by_some_metric():
    fields = [field for metric in METRIC_CLASSES.values() for field in option_fields(metric)]
    assert set(vars(MetricFlags())) - {field.name for field in fields if field.metadata.get("help")} == {
        "metric",
        "preprocess",
    }


def test_no_option_takes_the_name_of_another_flag_of_compare():
    app = build_app()
    arguments = app["compare"].assemble_argument_collection(default_parameter=app.default_parameter)
    names = [name for argument in arguments for name in argument.names if name.startswith("--")]
    assert sorted(names) == sorted(set(names))


def flags_of(**metrics):
    """The flags of some stand-ins for metrics, each given as the (type, field) of its one option `size`, or None."""
    classes = {name: make_dataclass(name, [("size", *field)] if field else []) for name, field in metrics.items()}

    @Parameter(name="*")
    class Flags(flags_dataclass(classes)):
        pass

    return Flags


def command_with(flags):
    app = App(result_action="return_value", exit_on_error=False, print_error=False)

    @app.default
    def command(*, chosen: flags | None = None):
        return chosen.size

    return app


@pytest.mark.parametrize(
    ("first", "second", "word", "value"),
    [
        (int, int | None, "3", 3),
        (float, Literal["all"], "0.5", 0.5),
        (Literal["all"], int, "all", "all"),
        (Literal["all"], int, "3", 3),
        (Literal["small"], Literal["large"], "large", "large"),
    ],
)
def test_a_shared_flag_takes_what_any_of_its_metrics_does(first, second, word, value):
    command = command_with(flags_of(a=(first, None), b=(second, None)))
    parsed = command(["--size", word])
    assert (parsed, type(parsed)) == (value, type(value))
    with pytest.raises(CycloptsError, match="other"):
        command(["--size", "other"])


def test_only_a_switch_that_may_be_on_can_be_turned_off():
    assert command_with(flags_of(a=(bool, False), b=(bool, True)))(["--no-size"]) is False
    with pytest.raises(CycloptsError, match="no-size"):
        command_with(flags_of(a=(bool, False)))(["--no-size"])


@pytest.mark.parametrize(("other", "both"), [(bool, "a switch and a value"), (float, "an int and a float")])
def test_metrics_cannot_share_a_flag_that_would_be_ambiguous(other, both):
    with pytest.raises(TypeError, match=f"--size cannot be both {both}, for a and b"):
        flags_of(a=(int, None), b=(other, None))


def test_help_gives_each_meaning_with_its_metrics_and_their_defaults(capsys):
    flags = flags_of(
        a=(float, required_option("The radius.")), b=(float, 2.0), c=(float, option(0.5, "A share of the neurons."))
    )
    command_with(flags)(["--help"])
    expected = "For a (required), b (default 2): the radius. For c (default 0.5): a share of the neurons."
    assert expected in words(capsys.readouterr().out)


def test_help_names_only_the_exceptions_to_an_option_that_most_metrics_have(capsys):
    command_with(flags_of(a=(int, option(3, "The size.")), b=(int, 3), c=None))(["--help"])
    assert "--size INT The size. Default 3. Not for c." in words(capsys.readouterr().out)
