from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option, echo

from repweave.cli.options import Members, Metrics, Paper, Rows, split_list

if TYPE_CHECKING:
    from repweave.cohort import Cohort

Write = Annotated[
    Path | None,
    Option(metavar="TABLE", help="Write the members as a new .csv table, for you to complete."),
]


def check(
    members: Members,
    paper: Paper = False,
    metrics: Metrics = None,
    rows: Rows = None,
    write: Write = None,
) -> None:
    """Show what would be analysed, every problem found, and the time and memory to expect."""
    import numpy as np

    from repweave.cli.terminal import left_out_lines
    from repweave.cohort import Cohort
    from repweave.engine import choose_metrics, estimate
    from repweave.errors import Problems
    from repweave.io import Listing, write_members
    from repweave.study import check_design
    from repweave.study.evening import evened

    listing, problems, names = Listing.of(members), Problems(), split_list(metrics)
    if write is not None and listing.entries:
        write_members(listing.entries, write)
        echo(
            f"Wrote {write}. Complete its group, subject and model columns, then check that table."
        )
        listing.problems.raise_any()
        return

    cohort = None
    with problems.noting():
        cohort = listing.cohort()
        _show(cohort)
    if cohort is None:
        if listing.entries and not listing.problems:  # with rows unread, groups would look smaller
            with problems.noting():
                arrays = dict.fromkeys(listing.table.index, np.eye(64, 2))
                check_design(Cohort(arrays, rows="stimuli", columns=listing.table))
        problems.raise_any()
        return
    with problems.noting():
        cohort = cohort.with_rows(rows)
    cohort = cohort.with_rows(cohort.rows or "stimuli")
    with problems.noting():
        check_design(cohort, paper=paper, metrics=names)
    with problems.noting():
        chosen, left_out = choose_metrics(names, cohort)
        echo(f"Metrics: {', '.join(metric.name for metric in chosen)}.")
        for line in left_out_lines(left_out):
            echo(line)
        seconds, memory = estimate(cohort, chosen, chance=not paper)
        if not paper and (control := evened(cohort)):
            seconds += estimate(control, chosen, chance=True).seconds
        echo(f"Scoring should take {_duration(seconds)} and {memory / 2**30:.1f} GiB of memory.")
    problems.raise_any()
    kind = "time points" if cohort.rows == "time" else "stimuli"
    echo(f"No problems found. Rows are taken as {kind}: see that the counts above bear that out.")


def _show(cohort: "Cohort") -> None:
    from rich.table import Table

    from repweave.cli.terminal import plain_console

    table = Table("member", "group", "subject", box=None, pad_edge=False)
    for heading in ("units", "dropped units", "missing stimuli"):
        table.add_column(heading, justify="right")
    for m in cohort.members:
        counts = (f"{n:,}" if n else "" for n in (m.units, m.dropped_units, m.missing_stimuli))
        table.add_row(m.name, m.group, m.subject, *counts)
    plain_console(width=1000).print(table)  # wide enough that no name is cut short
    matched = "by position" if cohort.stimuli is None else "by id"
    blocks = "" if cohort.blocks is None else f", in {cohort.blocks.max() + 1:,} blocks"
    echo(f"\n{cohort.summary}, matched {matched}{blocks}.")
    for note in cohort.notes:
        echo(note)


def _duration(seconds: float) -> str:
    if seconds < 90:
        return "a few seconds" if seconds < 10 else f"about {round(seconds, -1):.0f} seconds"
    if seconds < 5400:
        return f"about {seconds / 60:.0f} minutes"
    return f"about {seconds / 3600:,.1f} hours"
