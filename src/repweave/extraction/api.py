"""`extract`, which can be imported without torch and then says how to install it."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import numpy as np

from repweave.cohort import Cohort
from repweave.errors import InputError
from repweave.extraction.images import ImageFolder
from repweave.extraction.roster import read_models
from repweave.extraction.settings import Settings
from repweave.io import read

if TYPE_CHECKING:
    from PIL.Image import Image
    from torch import Tensor, nn

StrPath = str | os.PathLike[str]


def require_extra() -> None:
    if missing := [name for name in ("torch", "timm", "transformers") if not find_spec(name)]:
        raise InputError(
            f"Running models needs {', '.join(missing)}, which the rest of repweave does without. "
            'Install the extra: in the repweave folder, pip install ".[models]"'
        )


def extract(
    images: StrPath | Iterable[Any],
    models: StrPath | Sequence[StrPath] | nn.Module | Mapping[str, nn.Module],
    out: StrPath | None = None,
    *,
    layers: str | Sequence[str] = (),
    depths: int | None = None,
    pool: str = "mean",
    untrained: bool = False,
    seed: int = 0,
    transform: Callable[[Image], Tensor] | None = None,
    stimuli: Sequence[Any] | None = None,
    prefix_tokens: int | None = None,
    channels_last: bool | None = None,
    batch_size: int | None = None,
    workers: int | None = None,
    device: str | None = None,
    progress: bool = False,
) -> Cohort:
    """The responses of models to images, as a cohort with one member per model and layer.

    `models` are named as on the command line and take a folder of `images`. They may instead
    be your own module, or a mapping from names to modules. These take either a folder and a
    `transform`, or a data loader whose rows `stimuli` may name; `prefix_tokens` and
    `channels_last` describe their outputs. Your modules are left as they were found.

    With `out`, features are added to that folder, ready for `repweave run`, and read when needed.
    """
    require_extra()
    from torch import nn

    from repweave.extraction.feeds import Feed, LoaderFeed
    from repweave.extraction.own_modules import plan_own
    from repweave.extraction.runner import extract_named, folder_feed, run_jobs

    layers = (layers,) if isinstance(layers, str) else tuple(layers or ())
    settings = Settings(
        layers, depths, pool, untrained, seed, batch_size, workers, device, progress
    )
    if isinstance(images, str | os.PathLike):
        _refuse("a data loader: a folder's images are named by their files", stimuli=stimuli)
        source: ImageFolder | LoaderFeed = ImageFolder.find(images)
    else:
        _refuse("a folder: a data loader does that itself", transform=transform)
        source = LoaderFeed(images, None if stimuli is None else [str(s) for s in stimuli])
    if isinstance(models, nn.Module):
        models = {type(models).__name__: models}

    with TemporaryDirectory(prefix="repweave-") as scratch:
        folder = Path(scratch if out is None else out).expanduser()
        if isinstance(models, Mapping):
            if not models or not all(isinstance(m, nn.Module) for m in models.values()):
                raise InputError("A mapping of models must lead from names to torch modules.")
            if isinstance(source, ImageFolder) and transform is None:
                raise InputError("Pass the `transform` that turns an image into your input.")
            jobs = plan_own(models, settings, transform, prefix_tokens, channels_last)
            feed: Feed = (
                folder_feed(source, settings) if isinstance(source, ImageFolder) else source
            )
            outcome = run_jobs(jobs, feed, folder, settings)
        else:
            names = [models] if isinstance(models, str | os.PathLike) else list(models)
            if not all(isinstance(name, str | os.PathLike) for name in names):
                raise InputError('Pass several modules under their names: {"a": one, "b": other}.')
            if not isinstance(source, ImageFolder):
                raise InputError("Named models prepare images themselves: pass them a folder.")
            _refuse(
                "your own modules: named models bring their own",
                transform=transform,
                prefix_tokens=prefix_tokens,
                channels_last=channels_last,
            )
            outcome = extract_named(source, read_models(names), folder, settings)
        outcome.raise_failures()
        if out is not None:
            listed = read(folder / "members.csv")
            return listed.select(listed.names[len(outcome.kept) :])
        members = outcome.members.set_index("name")
        return Cohort(
            {str(name): np.load(folder / file) for name, file in members["file"].items()},
            groups=list(members["family"]),
            stimuli=source.ids if isinstance(source, ImageFolder) else source.stimuli,
        )


def _refuse(only_for: str, **arguments: Any) -> None:
    for name, value in arguments.items():
        if value is not None:
            raise InputError(f"`{name}` is only for {only_for}.")
