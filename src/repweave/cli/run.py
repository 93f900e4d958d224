from typing import Annotated

from typer import Option

from repweave.cli.options import (
    Device,
    Members,
    Metrics,
    Out,
    Paper,
    Rows,
    Scheduler,
    Workers,
    split_list,
)


def run(
    members: Members,
    out: Out,
    paper: Paper = False,
    metrics: Metrics = None,
    rows: Rows = None,
    stimulus_intervals: Annotated[
        bool, Option("--stimulus-intervals", help="Add intervals over stimuli. Costs new scores.")
    ] = False,
    reliability: Annotated[
        bool, Option("--reliability", help="Add split-half reliability, from repeated stimuli.")
    ] = False,
    k: Annotated[int | None, Option(help="Neighbours in the paper's fusion.")] = None,
    mu: Annotated[float | None, Option(help="Kernel width in the paper's fusion.")] = None,
    workers: Workers = None,
    device: Device = "cpu",
    scheduler: Scheduler = None,
) -> None:
    """Score every pair of members, fuse the metrics, test the groups and write the report."""
    from repweave.cli.studies import analyse_into
    from repweave.io import read

    analyse_into(
        out,
        lambda: read(*members, rows=rows),
        members=[str(table.expanduser().absolute()) for table in members],
        paper=paper,
        metrics=split_list(metrics),
        stimulus_intervals=stimulus_intervals,
        reliability=reliability,
        k=k,
        mu=mu,
        workers=workers,
        device=device,
        scheduler=scheduler,
    )
