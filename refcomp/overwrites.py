"""The check, made before any work, that writing some files will lose no other file."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path

from refcomp.disk import PathLike
from refcomp.ir.errors import InputError


def require_safe_outputs(
    outputs: Iterable[PathLike | None],
    sources: Iterable[PathLike] = (),
    new_folder: PathLike | None = None,
) -> None:
    """Refuse an output that is one of the sources, is another output, or has nowhere to go.

    An output of `None` was not asked for. `new_folder` will be made before the outputs are written.
    """
    made = []
    if new_folder is not None:
        folder = Path(os.path.realpath(new_folder))
        made = [folder, *folder.parents]
    written: dict[object, PathLike] = {}
    for path in outputs:
        if path is None:
            continue
        target = Path(os.path.realpath(path))
        if os.path.isdir(target) or target in made:
            raise InputError(f"{path}: cannot write it: it is a folder")
        if os.path.exists(path) and not os.path.isfile(path):
            continue  # such as /dev/stdout, which holds nothing to lose
        if not os.path.isdir(target.parent) and target.parent not in made:
            missing = target.parent if os.path.islink(path) else Path(path).parent
            raise InputError(f"{path}: cannot write it: there is no folder {missing}")
        if (identity := _identity(path)) in written:
            raise InputError(
                f"{path}: this is the same file as the output {written[identity]}. "
                "Give each output a file of its own."
            )
        written[identity] = path
    for source in sources:
        if (path := written.get(_identity(source))) is not None:
            raise InputError(
                f"{path}: writing it would replace {source}, which this command reads. "
                "Choose another name for the output."
            )


def _identity(path: PathLike) -> object:
    """Equal for all names of one file, through links of either kind, even before it exists."""
    real = os.path.realpath(path)
    try:
        status = os.stat(real)
    except OSError:
        return os.path.normcase(real)
    # Some network file systems give every file the number 0.
    return (status.st_dev, status.st_ino) if status.st_ino else os.path.normcase(real)
