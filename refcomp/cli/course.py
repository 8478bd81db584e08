"""`refcomp course`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from time import sleep, strftime
from typing import Annotated

import typer

from refcomp.cli.output import print_table, say, write_json
from refcomp.course import folder as folders
from refcomp.course.gradebook import submissions_in, to_csv
from refcomp.course.gradescope import autograder_zip
from refcomp.course.grading import PATIENCE
from refcomp.course.labs import Lab, catalogue, choose, hint_text
from refcomp.course.results import Results
from refcomp.course.worker import NOT_STARTED
from refcomp.disk import write_atomically
from refcomp.ir.errors import InputError
from refcomp.ir.printable import printable
from refcomp.overwrites import require_safe_outputs

app = typer.Typer(
    help="Build this compiler yourself, in graded labs. Start with: refcomp course init labs",
    no_args_is_help=True,
    rich_markup_mode=None,
)

Folder = Annotated[Path, typer.Argument(metavar="DIR", help="The course folder.")]
Labs = Annotated[
    str | None, typer.Argument(metavar="LAB", help="Such as 3, or 1-4,9. The default is all.")
]
Seed = Annotated[int, typer.Option(min=0, help="Chooses the random cases.")]
Timeout = Annotated[
    float, typer.Option(min=0.1, help="Seconds after which a part counts as hanging.")
]
Extra = Annotated[Path | None, typer.Option(metavar="DIR", help="A folder of your own labs.")]
Json = Annotated[Path | None, typer.Option("--json", metavar="FILE", help="Also write JSON.")]


@app.command()
def init(folder: Folder, labs: Labs = None, extra: Extra = None) -> None:
    """Make a course folder, or add labs to one. No file of yours is ever replaced."""
    written = folders.init(folder, labs, extra=extra)
    first = choose(folders.open_course(folder).labs, labs)[0]
    say(f"{folder}: wrote {len(written)} files, and left any that were there as they are.")
    say(f"Read   {folder / first.folder.name / 'README.md'}")
    say(f"Edit   {folder / first.folder.name / first.filename}")
    say(f"Grade  refcomp course grade {folder} {first.number}")


@app.command("list")
def list_labs(folder: Folder = Path(), extra: Extra = None, json: Json = None) -> None:
    """List the labs."""
    course = folders.open_course(folder, extra)
    require_safe_outputs([json], _sources(course.labs.values(), [course.root]))
    rows = [
        (lab.number, lab.title, len(lab.parts), sum(part.points for part in lab.parts.values()))
        for lab in course.labs.values()
    ]
    headings = ("lab", "title", "parts", "points")
    print_table(headings, rows, left=2)
    write_json(json, [dict(zip(headings, row, strict=True)) for row in rows])


@app.command()
def hint(
    part: Annotated[str, typer.Argument(metavar="LAB.PART", help="Such as 3.2.")],
    step: Annotated[int, typer.Argument(help="How many hints to show.")] = 1,
    extra: Extra = None,
) -> None:
    """Show the hints for a part, one step at a time."""
    say(hint_text(catalogue(extra) | folders.open_course(".", extra).labs, part, step))


@app.command()
def grade(
    folder: Folder = Path(),
    labs: Labs = None,
    json: Json = None,
    seed: Seed = 0,
    timeout: Timeout = PATIENCE,
    extra: Extra = None,
) -> None:
    """Run the code in a folder and mark it. The JSON is Gradescope's results.json."""
    root, chosen = _chosen(folder, labs, extra)
    every_lab = folders.open_course(folder, extra).labs.values()
    require_safe_outputs([json], _sources(every_lab, [root]))
    results = _grade_aloud(root, chosen, seed, timeout)
    write_json(json, results.to_dict())
    raise typer.Exit(0 if results.ok else 1)


@app.command()
def watch(
    folder: Folder = Path(),
    labs: Labs = None,
    seed: Seed = 0,
    timeout: Timeout = PATIENCE,
    extra: Extra = None,
) -> None:
    """Grade a lab whenever its file is saved, until Ctrl-C."""
    root, chosen = _chosen(folder, labs, extra)
    seen = {lab: _saved(root, lab) for lab in chosen if len(chosen) > 1}
    say(f"Watching {root}. Save a lab's file to grade it; Ctrl-C stops.")
    try:
        while True:
            for lab in chosen:
                if (now := _saved(root, lab)) and seen.get(lab) != now:
                    seen[lab] = now
                    say(f"\n{strftime('%H:%M:%S')}")
                    _grade_aloud(root, [lab], seed, timeout)
            sleep(0.3)
    except KeyboardInterrupt:
        raise typer.Exit(0) from None  # it is how this command is meant to end


@app.command()
def gradebook(
    submissions: Annotated[Path, typer.Argument(help="It holds one folder for each student.")],
    labs: Labs = None,
    csv: Annotated[Path, typer.Option(metavar="FILE", help="Where to write.")] = Path("grades.csv"),
    seed: Seed = 0,
    timeout: Timeout = PATIENCE,
    extra: Extra = None,
) -> None:
    """Grade a class into a CSV file. This runs every student's code, with your permissions."""
    chosen, results = choose(known := catalogue(extra), labs), {}
    students = submissions_in(submissions)
    require_safe_outputs([csv], _sources(known.values(), students))
    for student in students:
        results[student.name] = result = folders.grade_labs(student, chosen, seed, timeout)
        write_atomically(csv, to_csv(results))  # each time, so that Ctrl-C loses nothing
        say(f"{printable(student.name)}: {result.score}/{result.max_score}")
    say(f"Wrote {csv}")


@app.command()
def autograder(
    output: Annotated[Path, typer.Argument(metavar="ZIP", help="Where to write.")],
    labs: Labs = None,
    seed: Seed = 0,
    timeout: Timeout = PATIENCE,
    extra: Extra = None,
) -> None:
    """Build the zip that Gradescope's Configure Autograder page takes."""
    if output.suffix.lower() != ".zip":
        raise InputError(f"{output}: the name must end in .zip")
    chosen = choose(catalogue(extra), labs)
    require_safe_outputs([output], _sources(chosen))
    points = sum(part.points for lab in chosen for part in lab.parts.values())
    write_atomically(output, autograder_zip(chosen, seed, timeout))
    say(f"Wrote {output}: {points} points, for {', '.join(lab.filename for lab in chosen)}")


def _sources(labs: Iterable[Lab], roots: Sequence[Path] = ()) -> Iterator[Path]:
    """The labs' own files and, for each folder of work, its manifest and the work on each lab."""
    yield from (root / folders.MANIFEST for root in roots)
    for lab in labs:
        yield from lab.folder.glob("*")
        for root in roots:
            with suppress(InputError):  # grading says so, if there is no one such file
                yield folders.find_work(root, lab)


def _chosen(folder: Path, labs: str | None, extra: Path | None) -> tuple[Path, list[Lab]]:
    """In a lab's own folder, that lab is the default."""
    course, name = folders.open_course(folder, extra), folder.resolve().name
    here = [lab for lab in course.labs.values() if lab.folder.name == name]
    return course.root, here if here and labs is None else choose(course.labs, labs)


def _grade_aloud(root: Path, labs: list[Lab], seed: int, timeout: float) -> Results:
    total = Results(())
    for lab in labs:
        say(f"Lab {lab.number}: {lab.title}")
        results = folders.grade_labs(root, [lab], seed, timeout)
        say("\n".join(results.lines()))
        total = Results(total.marks + results.marks)
    say(f"Score: {total.score}/{total.max_score}")
    failed = [mark for mark in total.marks if mark.problem]
    if stuck := [mark for mark in failed if not mark.problem.startswith(NOT_STARTED)] or failed:
        say(f"For a hint: refcomp course hint {stuck[0].number}")
    return total


def _saved(root: Path, lab: Lab) -> bytes | None:
    try:
        return folders.find_work(root, lab).read_bytes()
    except (InputError, OSError):  # an editor may remove the file for a moment as it saves
        return None
