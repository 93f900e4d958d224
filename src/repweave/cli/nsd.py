from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, echo

from repweave.cli.options import KeepRepeats, Workers
from repweave.errors import InputError


def nsd(
    root: Annotated[
        Path,
        Argument(help="The folder with nsddata and nsddata_betas, or with Algonauts' subj01..."),
    ],
    out: Annotated[Path | None, Option(metavar="DIR", help="The folder to write to.")] = None,
    subjects: Annotated[
        str | None, Option(metavar="1,2,5,7", help="Which subjects, or all. Default: the paper's.")
    ] = None,
    regions: Annotated[
        str | None,
        Option(
            metavar="V1v,PPA",
            help="Also 'V1=V1v+V1d', 'FFA-*' and 'Kastner2015:LO1'. Default: the paper's ten.",
        ),
    ] = None,
    space: Annotated[
        str | None,
        Option(help="func1pt8mm, func1mm, fsaverage or nativesurface. Default: the one on disk."),
    ] = None,
    betas: Annotated[
        str, Option(help="fithrf_GLMdenoise_RR, fithrf or assumehrf.")
    ] = "fithrf_GLMdenoise_RR",
    hemisphere: Annotated[str | None, Option(metavar="lh|rh", help="Default: both.")] = None,
    zscore: Annotated[
        bool, Option(help="Z-score each unit within each session, or keep percent signal change.")
    ] = True,
    keep_repeats: KeepRepeats = False,
    images: Annotated[
        bool, Option("--images", help="Also write the images under the same ids, for `extract`.")
    ] = False,
    list_files: Annotated[
        bool,
        Option("--list-files", help="Only print the files needed and commands that fetch them."),
    ] = False,
    workers: Workers = None,
) -> None:
    """Make a cohort from the Natural Scenes Dataset or Algonauts 2023."""
    from repweave.io.importers import import_nsd, list_nsd_files

    wanted: dict[str, Any] = {"subjects": subjects, "regions": regions, "images": images}
    wanted |= {"space": space, "betas": betas, "hemisphere": hemisphere}
    if list_files:
        echo(list_nsd_files(root, **wanted))
    elif out is None:
        raise InputError("Give --out DIR to import, or --list-files to see what is needed.")
    else:
        wanted |= {"zscore": zscore, "keep_repeats": keep_repeats}
        echo(import_nsd(root, out, **wanted, workers=workers, progress=True))
