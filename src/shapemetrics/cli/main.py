"""The entry point: finds the command, and turns errors and warnings into plain messages."""

import os
import sys
import warnings
from collections.abc import Sequence
from typing import NoReturn

from cyclopts import App, CycloptsError, Parameter

from shapemetrics.support.errors import InputError
from shapemetrics.support.notes import ShapeWarning
from shapemetrics.support.version import __version__

# Each is the function of that name in the module of that name. Its summary is here so that --help imports none.
COMMANDS = {
    "compare": "Compute the distance between every two recordings.",
    "inspect": "Show what would be read from files, and how, without comparing anything.",
    "extract": "Save the activations of a Hugging Face model's layers. The model's own code is never run.",
    "embed": "Give each recording coordinates that keep its distances to the others.",
    "cluster": "Sort the recordings into clusters, hierarchically.",
    "predict": "Predict a column of the metadata from the distances, cross-validated.",
    "demo": "Train a few dozen small networks on handwritten digits, and compare their hidden layers.",
}

_INTERRUPTED = 130


def build_app() -> App:
    app = App(
        name="shapemetrics",
        help="True distances between neural representations.",
        version=__version__,
        default_parameter=Parameter(negative=()),
        result_action="return_value",
        suppress_keyboard_interrupt=False,
    )
    for place, (name, summary) in enumerate(COMMANDS.items()):
        app.command(f"shapemetrics.cli.{name}:{name}", name=name, help=summary, sort_key=place)
    return app


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("always", ShapeWarning)
            warnings.showwarning = _show_warning
            build_app()(arguments, exit_on_error=False, print_error=False)
    except (InputError, CycloptsError, OSError) as error:
        print(f"error: {_in_flags(error, sys.argv if arguments is None else arguments)}", file=sys.stderr)
        return 2 if isinstance(error, CycloptsError) else 1
    except MemoryError:
        print("error: Out of memory. Set a lower --memory-limit, or use fewer stimuli.", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("Interrupted. If the run kept a checkpoint, the same command resumes it.", file=sys.stderr)
        return _INTERRUPTED
    return 0


def run() -> NoReturn:
    """The program: `main`, and then the end of the process."""
    # POT would import these to see whether it may be given their arrays, which takes seconds.
    for library in ("PYTORCH", "JAX", "CUPY", "TENSORFLOW"):
        os.environ.setdefault(f"POT_BACKEND_DISABLE_{library}", "1")
    status = main()
    if status == _INTERRUPTED:
        # An ordinary exit would wait for the threads' last tiles, whose results nobody wants.
        sys.stdout.flush()
        os._exit(status)
    sys.exit(status)


def _in_flags(error: Exception, arguments: Sequence[str]) -> str:
    """The error's message, in which a bad option goes by its flag if the user typed that flag."""
    if isinstance(error, InputError) and hasattr(error, "option"):
        flag = "--" + error.option.replace("_", "-")
        if any(argument.partition("=")[0] == flag for argument in arguments):
            return flag + str(error).removeprefix(error.option)
    return str(error)


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    print(f"warning: {message}", file=sys.stderr)
