from pathlib import Path
from typing import Annotated

from typer import Argument, Option, echo

from repweave.cli.options import KeepRepeats, Out, Workers


def regions(
    betas: Annotated[
        list[Path],
        Argument(
            help="NIfTI, MGH, GIFTI or CIFTI files or a folder. Any path may hold {subject} and "
            "*, and this one {stimulus}, as in 'glm/{subject}/beta_{stimulus}.nii.gz'."
        ),
    ],
    out: Out,
    atlas: Annotated[
        Path | None, Option(help="An image of integer labels, or one for each hemisphere.")
    ] = None,
    labels: Annotated[
        Path | None, Option(help="The labels' names: columns index and name, or a colour table.")
    ] = None,
    masks: Annotated[
        Path | None, Option(help="In place of an atlas, a folder with a mask for each region.")
    ] = None,
    stimuli: Annotated[
        Path | None, Option(help="A table with a row for each map: stimulus, and perhaps block.")
    ] = None,
    subject: Annotated[
        str | None, Option(metavar="NAME", help="Import this one subject, under this name.")
    ] = None,
    regions: Annotated[
        str | None,
        Option(metavar="V1v,PPA", help="Also 'V1=V1v+V1d' and 'FFA-*'. Default: every region."),
    ] = None,
    resample: Annotated[
        bool,
        Option("--resample", help="The regions are in the betas' space, but on another grid."),
    ] = False,
    keep_repeats: KeepRepeats = False,
    workers: Workers = None,
) -> None:
    """Make a cohort from any study's betas and an atlas or masks."""
    from repweave.io.importers import import_regions

    imported = import_regions(
        betas,
        out,
        atlas=atlas,
        labels=labels,
        masks=masks,
        stimuli=stimuli,
        subject=subject,
        regions=regions,
        resample=resample,
        keep_repeats=keep_repeats,
        workers=workers,
        progress=True,
    )
    echo(imported)
