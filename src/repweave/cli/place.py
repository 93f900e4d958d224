from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from repweave.cli.options import Device, Members, Scheduler, Workers

FILE = "placement.csv"


def place(
    study: Annotated[Path, Argument(metavar="DIR", help="The folder of a finished study.")],
    new_members: Members,
    cohort: Annotated[
        list[Path] | None,
        Option(metavar="MEMBERS", help="The study's own members, if their table has moved."),
    ] = None,
    out: Annotated[Path | None, Option(metavar="DIR", help=f"Also write {FILE} there.")] = None,
    workers: Workers = None,
    device: Device = "cpu",
    scheduler: Scheduler = None,
) -> None:
    """Say which of a study's groups each new member is closest to, and how sure that is."""
    from math import isnan

    from rich import box
    from rich.table import Column, Table

    from repweave import study as studies
    from repweave.cli.terminal import plain_console
    from repweave.io import read
    from repweave.io.tables import write_table
    from repweave.output import OutputFolder

    if out:
        OutputFolder(out).check([FILE])
    placed = studies.place(
        studies.load(study),
        read(*new_members),
        cohort=read(*cohort) if cohort else None,
        workers=workers,
        device=device,
        scheduler=scheduler,
        progress=True,
    )
    if out:
        with OutputFolder(out).writing() as staging:
            write_table(placed.reset_index(), staging / FILE)

    console = plain_console()
    headings = ("member", "method", "group", "confidence", "runner-up", "typicality")
    table = Table(*(Column(heading, overflow="fold") for heading in headings), box=box.SIMPLE)
    strangers = []
    for member, rows in placed.reset_index().groupby("member", sort=False):
        for position, row in enumerate(rows.to_dict("records")):
            confidence, typicality = (
                "unknown" if isnan(row[name]) else f"{row[name]:.2f}"
                for name in ("confidence", "typicality")
            )
            cells = (row["method"], row["group"], confidence, row["runner_up"], typicality)
            fused = position == 0
            table.add_row(str(member) * fused, *cells, style="bold" if fused else None)
        if rows["typicality"].iloc[0] == 0:
            strangers.append(str(member))
    console.print(table)
    for note in placed.attrs["notes"]:
        console.out(note)
    if strangers:
        console.out(
            "Further from every group than any of the study's own members, so perhaps in none: "
            f"{', '.join(strangers)}."
        )
