from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Exit, Option, echo

from repweave.cli.options import Device, Out, Workers, split_list


def extract(
    images: Annotated[Path, Argument(help="A folder of images; folders inside it count too.")],
    models: Annotated[
        list[str],
        Option(
            metavar="A,B",
            help="Names from timm or Hugging Face, ARCHITECTURE=CHECKPOINT, a roster table, "
            "or `families` for the built-in 35.",
        ),
    ],
    out: Out,
    layers: Annotated[
        str | None,
        Option(metavar="layer3,final", help="Read these layers; each becomes a member."),
    ] = None,
    depths: Annotated[
        int | None, Option(min=1, help="Read so many evenly spaced layers of each model.")
    ] = None,
    pool: Annotated[
        Literal["mean", "cls", "flatten"],
        Option(
            case_sensitive=False,
            help="Average over space or patches, take the class token if any, or keep all units.",
        ),
    ] = "mean",
    untrained: Annotated[
        bool, Option("--untrained", help="Add an untrained control of each architecture.")
    ] = False,
    seed: Annotated[int, Option(min=0, max=2**32, help="The seed of untrained weights.")] = 0,
    batch_size: Annotated[
        int | None, Option(min=1, help="Images at a time. Default: 4 per core, or 64 on a GPU.")
    ] = None,
    workers: Workers = None,
    device: Device = "cpu",
) -> None:
    """Save vision models' responses to a folder of images, ready for `run`."""
    import shlex

    from repweave.extraction import require_extra
    from repweave.extraction.images import ImageFolder
    from repweave.extraction.roster import read_models
    from repweave.extraction.settings import Settings
    from repweave.wording import some

    require_extra()
    chosen = tuple(split_list(layers) or ())
    settings = Settings(chosen, depths, pool, untrained, seed, batch_size, workers, device, True)
    roster = read_models(name for text in models for name in split_list(text) or ())
    folder = ImageFolder.find(images)
    echo(f"Images: {len(folder.ids)}. Models: {len(roster)}.")
    if others := folder.other_files:
        echo(f"Files passed over as not images: {len(others)}, such as {others[0].name!r}.")

    from repweave.extraction.runner import extract_named  # slow, so after the quick checks

    outcome = extract_named(folder, roster, out, settings)
    if len(outcome.members):
        echo(outcome.members[["name", "family", "units"]].to_string(index=False))
        echo(f"Members: {len(outcome.members)}, of which {outcome.reused} were already there.")
        if outcome.replaced:
            echo(f"Replaced the earlier features of {some(outcome.replaced, 10)}.")
        if outcome.kept:
            echo(f"The table also keeps the members extracted earlier: {some(outcome.kept, 10)}.")
        if outcome.failed:
            echo("The same command again will run only the models that failed.")
        else:
            echo(f"Next: repweave run {shlex.quote(str(out / 'members.csv'))} --out DIR")
    try:
        outcome.raise_failures()
    except RuntimeError as error:  # not bad input, which has an exit status of its own
        echo(f"Error: {error}", err=True)
        raise Exit(1) from None
