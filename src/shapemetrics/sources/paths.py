"""From files, folders and globs to labelled files. A folder that has a format of its own counts as one file."""

import glob
import os
import re
from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from shapemetrics.core.labels import natural_key
from shapemetrics.sources.files import HIDDEN, is_pattern, walk
from shapemetrics.sources.manifest import read_manifest
from shapemetrics.sources.registry import claimed_format, folder_format, known_formats, without_ending
from shapemetrics.support.errors import InputError, listing
from shapemetrics.support.notes import note

# The names of files that are often kept beside the recordings, and are never one of them.
_NOT_RECORDINGS = ("metadata", "distances")
_NOTES = ("readme", "license", "licence", "notes", "changes")
# What our own commands leave beside recordings, which nobody need be told is passed over.
_OUR_OWN = (
    *("extraction.json", "report.html", "checkpoint.sqlite", "distances.csv", "distances.npz"),
    *("ranking.html", "ranking.sqlite"),
)

# Words in the name of a table of events or a mask that do not say whose it is.
_FOR_ANY = {"event", "events", "onsets", "trials", "stim", "stimuli", "mask", "atlas", "roi", "rois"}


def find_files(
    paths: Sequence[str], exclude: Sequence[str] = (), companions: Sequence[Path] = (), beside: Sequence[str] = ()
) -> tuple[list[tuple[str, Path]], list[Path]]:
    """Each file with its label, and the files in the same folders and globs that are passed over.

    Labels are in natural order, except that extracted layers are in running order.
    `companions` are the files of metadata or conditions, which are left out wherever they lie. So are those
    that `beside` names for `find_beside`.
    """
    known = [path for path in (*companions, *(Path(name).expanduser() for name in beside)) if path.is_file()]
    patterns = [Path(name).name for name in beside if not Path(name).expanduser().is_file()]

    def is_companion(path: Path) -> bool:
        return _is_among(path, known) or any(fnmatchcase(path.name, pattern) for pattern in patterns)

    files: dict[str, Path] = {}
    others: set[Path] = set()
    for given in paths:
        found, unused = _expand(given, is_companion, exclude)
        others.update(path for path in unused if path.name not in _OUR_OWN and not _excluded(path, exclude))
        for name, path in ((name, path) for name, path in found if not _excluded(path, exclude)):
            label = name.with_name(without_ending(name.name)).as_posix()
            if label in files and not files[label].samefile(path):
                raise InputError(
                    f"{str(files[label])!r} and {str(path)!r} would both be labelled {label!r}. Leave one out with "
                    "--exclude, or name a folder or glob that covers both, such as 'runs/*/*.npy'. In Python, "
                    "sm.concat joins collections under prefixes."
                )
            files[label] = path
    passed = sorted(others - set(files.values()), key=lambda path: natural_key(str(path)))
    if not files and not exclude:
        raise InputError(
            f"There is no recording beside {listing([*map(str, known), *patterns])}. Name the files of responses."
        )
    if not files and passed:
        raise InputError(
            f"The patterns {listing(exclude)} leave only {listing(map(str, passed), 4)}. The formats that can be read "
            f"are {known_formats()}: save the responses in one of them, or exclude fewer."
            + " To read a .txt file that lies beside other formats, name it."
            * any(map(claimed_format, passed))
        )
    if not files:
        raise InputError(f"Every file is left out by the patterns {listing(exclude)}. Exclude fewer.")
    layer_order = {
        folder: {name: k for k, name in enumerate(read_manifest(folder))}
        for folder in {path.parent for path in files.values()}
    }

    def order(label: str) -> tuple[list[str | int], str]:
        # An extracted layer sorts as if its file were named by its place in the model.
        place = layer_order[files[label].parent].get(files[label].name)
        return natural_key(label if place is None else f"{label[: label.rfind('/') + 1]}{place}")

    return [(label, files[label]) for label in sorted(files, key=order)], passed


def _excluded(path: Path, patterns: Sequence[str]) -> bool:
    whole = f"/{path.as_posix()}/"
    return any(fnmatchcase(whole, f"*/{Path(pattern).as_posix().strip('/')}/*") for pattern in patterns)


def _is_among(path: Path, files: Sequence[Path]) -> bool:
    return bool(files) and path.exists() and any(map(path.samefile, files))


def find_beside(name: str, recording: Path, flag: str) -> Path:
    """The file that `events` or `mask` names for one recording: that path, if there is one, and otherwise its own.

    Its own is looked for by that name or pattern in its folder, and then in the two above. It must be named like the
    recording, as 'run-2_events.tsv' is like 'run-2_bold.nii'.
    """
    if (path := Path(name).expanduser()).is_file():
        return path
    start = recording.absolute() if recording.is_dir() else recording.absolute().parent
    for folder in [start, *start.parents][:3] if not path.is_absolute() else ():
        matches = (folder / one for one in glob.iglob(name, root_dir=folder))  # noqa: PTH207
        if found := sorted(one for one in matches if one.is_file() and not one.samefile(recording)):
            return _own_file(found, name, recording, flag)
    raise InputError(
        f"--{flag} ({flag}=) names {name!r}, which is no file, and matches none in its folder or the two above. Check "
        f"it; paths start at {Path.cwd()}."
    )


def _own_file(found: list[Path], pattern: str, recording: Path, flag: str) -> Path:
    """The file whose name says most of the recording's, and nothing that could be said of another recording."""
    ours = _words("/".join(recording.absolute().parts[-4:]))
    known = ours | _words(pattern) | _FOR_ANY
    scores = {one: len(_words(one.name) & ours) for one in found if _words(one.name) <= known}
    if len(best := [one for one, score in scores.items() if score == max(scores.values())]) == 1:
        return best[0]
    raise InputError(
        f"--{flag} ({flag}=) matches {listing((one.name for one in found), 4)} beside it, and none of them is "
        "plainly its own. What a star stands for must be words of the recording's own name or folders: rename the "
        "files, or write their other words into the pattern."
    )


def _words(name: str) -> set[str]:
    """Each with the number that follows it, if one does: 'sub-01_run2_bold' gives 'sub1', 'run2' and 'bold'."""
    parts = re.findall(r"([^\W\d_]+)[-_ ]?(\d*)|(\d+)", without_ending(name).casefold())
    return {word + (str(int(number + alone)) if number or alone else "") for word, number, alone in parts}


def _expand(
    given: str, is_companion: Callable[[Path], bool], exclude: Sequence[str]
) -> tuple[list[tuple[Path, Path]], set[Path]]:
    """The files that one argument stands for, each after the part of its path that labels it, and those unused."""
    path = Path(os.path.expanduser(given))  # noqa: PTH111 (Path.expanduser raises on '~$book.xlsx')
    if given and folder_format(path):
        return [(Path(path.resolve().name if path.name in ("", "..") else given), path)], set()
    if given and path.is_dir():
        root, files, named = path, list(walk(path, folder_format)), set[Path]()
    elif path.is_file():
        return [] if is_companion(path) else [(Path(given), path)], set()
    elif is_pattern(given):
        root, files, named = _glob(path)
    else:
        state = "is not a regular file" if given and path.exists() else "does not exist"
        raise InputError(f"{given!r} {state}. Give a file, a folder or a quoted glob; paths start at {Path.cwd()}.")
    usable = [file for file in files if claimed_format(file)]
    if not usable:
        others = f"only {listing((file.name for file in files), 4)}" if files else "no files"
        verb = "holds" if root is path else "matches"
        known = f"The formats that can be read are {known_formats()}"
        remedy = known if files else f"Check it; paths start at {Path.cwd()}"
        raise InputError(f"{given!r} {verb} {others}. {remedy}.")
    usable = [file for file in usable if not is_companion(file)]
    # Notes and metadata do not keep the newer formats out of a folder, since it never read as recordings.
    newer = {file for file in usable if (format := claimed_format(file)) and format.gives_way}
    older = (file for file in usable if file not in newer and not _excluded(file, exclude))
    if any(without_ending(file.name).lower() not in (*_NOT_RECORDINGS, *_NOTES) for file in older):
        usable = [file for file in usable if file not in newer or file in named]
    # Notes and licences end in .txt too, so such files count only where they were asked for or stand alone.
    aside = {
        file
        for file in usable
        if without_ending(file.name).lower() in _NOT_RECORDINGS
        or (file.suffix.lower() == ".txt" and not given.lower().endswith(".txt"))
    }
    if aside and len(aside) < len(usable):
        usable = [file for file in usable if file not in aside]
        if unexpected := sorted(str(file) for file in aside if without_ending(file.name).lower() != "metadata"):
            note(f"Left out, as unlikely to hold responses: {listing(unexpected, 3)}. To read such a file, name it.")
    unused = {file for file in set(files).difference(usable) if not is_companion(file)}
    return [(file.relative_to(root), file) for file in usable], unused


def _glob(pattern: Path) -> tuple[Path, list[Path], set[Path]]:
    """The folders before the first wildcard, the files that match or lie in a folder that does, and all that match."""
    root = Path()
    # A folder that is really called 'run[1]' belongs to the fixed prefix.
    for part in pattern.parts[:-1]:
        if is_pattern(part) and not (root / part).is_dir():
            break
        root /= part
    files: dict[Path, None] = {}
    whole_folders, named = set(), set()
    # Path.glob would match hidden files, and its '**' does not follow links.
    for name in glob.iglob(str(pattern.relative_to(root)), root_dir=root, recursive=True):  # noqa: PTH207
        if not any(part.startswith(HIDDEN) for part in Path(name).parts):
            named.add(match := root / name)
            if not match.is_dir():
                files[match] = None
            elif folder_format(match):
                files[match] = None
                whole_folders.add(match)
            elif not pattern.suffix or is_pattern(pattern.suffix):
                files.update(dict.fromkeys(walk(match, folder_format)))
    # A pattern such as 'runs/**' matches a folder that is read whole, and the files inside it too.
    return root, [file for file in files if not whole_folders or whole_folders.isdisjoint(file.parents)], named
