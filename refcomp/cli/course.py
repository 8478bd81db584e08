"""`refcomp course`."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path
from time import sleep, strftime
from typing import Annotated

import typer

from refcomp.cli.output import print_table, write_json
from refcomp.course import folder as folders
from refcomp.course.gradebook import submissions_in, to_csv
from refcomp.course.gradescope import autograder_zip
from refcomp.course.grading import PATIENCE
from refcomp.course.labs import Lab, catalogue, choose, hint_text
from refcomp.course.results import Results
from refcomp.course.worker import NOT_STARTED
from refcomp.disk import write_atomically
from refcomp.ir.errors import InputError

app = typer.Typer(
    help="Build this compiler yourself, in graded labs. Start with: refcomp course init labs",
    no_args_is_help=True,
    rich_markup_mode=None,
)

Folder = Annotated[Path, typer.Argument(metavar="DIR", help="The course folder.")]
Labs = Annotated[
    str | None, typer.Argument(metavar="[LAB]", help="Such as 3, or 1-4,9. The default is all.")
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
    print(f"{folder}: wrote {len(written)} files, and left any that were there as they are.")
    print(f"Read   {folder / first.folder.name / 'README.md'}")
    print(f"Edit   {folder / first.folder.name / first.filename}")
    print(f"Grade  refcomp course grade {folder} {first.number}")


@app.command("list")
def list_labs(folder: Folder = Path(), extra: Extra = None, json: Json = None) -> None:
    """List the labs."""
    rows = [
        (lab.number, lab.title, len(lab.parts), sum(part.points for part in lab.parts.values()))
        for lab in folders.open_course(folder, extra).labs.values()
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
    print(hint_text(catalogue(extra) | folders.open_course(".", extra).labs, part, step))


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
    print(f"Watching {root}. Save a lab's file to grade it; Ctrl-C stops.", flush=True)
    with suppress(KeyboardInterrupt):
        while True:
            for lab in chosen:
                if (now := _saved(root, lab)) and seen.get(lab) != now:
                    seen[lab] = now
                    print(f"\n{strftime('%H:%M:%S')}")
                    _grade_aloud(root, [lab], seed, timeout)
            sleep(0.3)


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
    chosen, results = choose(catalogue(extra), labs), {}
    for student in submissions_in(submissions):
        results[student.name] = result = folders.grade_labs(student, chosen, seed, timeout)
        write_atomically(csv, to_csv(results))  # each time, so that Ctrl-C loses nothing
        print(f"{student.name}: {result.score}/{result.max_score}", flush=True)
    print(f"Wrote {csv}")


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
    points = sum(part.points for lab in chosen for part in lab.parts.values())
    write_atomically(output, autograder_zip(chosen, seed, timeout))
    print(f"Wrote {output}: {points} points, for {', '.join(lab.filename for lab in chosen)}")


def _chosen(folder: Path, labs: str | None, extra: Path | None) -> tuple[Path, list[Lab]]:
    """In a lab's own folder, that lab is the default."""
    course, name = folders.open_course(folder, extra), folder.resolve().name
    here = [lab for lab in course.labs.values() if lab.folder.name == name]
    return course.root, here if here and labs is None else choose(course.labs, labs)


def _grade_aloud(root: Path, labs: list[Lab], seed: int, timeout: float) -> Results:
    total = Results(())
    for lab in labs:
        print(f"Lab {lab.number}: {lab.title}", flush=True)
        results = folders.grade_labs(root, [lab], seed, timeout)
        print("\n".join(results.lines()))
        total = Results(total.marks + results.marks)
    print(f"Score: {total.score}/{total.max_score}", flush=True)
    failed = [mark for mark in total.marks if mark.problem]
    if stuck := [mark for mark in failed if not mark.problem.startswith(NOT_STARTED)] or failed:
        print(f"For a hint: refcomp course hint {stuck[0].number}", flush=True)
    return total


def _saved(root: Path, lab: Lab) -> bytes | None:
    try:
        return folders.find_work(root, lab).read_bytes()
    except (InputError, OSError):  # an editor may remove the file for a moment as it saves
        return None
