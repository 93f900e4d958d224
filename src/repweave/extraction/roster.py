"""What was asked for: which models, by name or in a roster table, and what to read from them."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Self
from urllib.parse import urlsplit

from repweave.devices import check_device
from repweave.errors import InputError
from repweave.io.files import PathLike
from repweave.io.formats import SPREADSHEETS
from repweave.io.tables import read_table

POOLS = ("mean", "cls", "flatten")
FAMILIES = Path(__file__).with_name("families.csv")
UNTRAINED = "untrained"
COLUMNS = (
    *("model", "family", "group", "name", "checkpoint", "prefix"),
    *("layers", "mean", "std", "source", "licence"),
)

# Names that say both what a model is and how it was trained; no other family is guessed.
FAMILY_PATTERNS = {
    r"convnext_\w+\.(fb|d1h?)_in1k": "ConvNeXt",
    r"swin\w+\.(ms|sw)_in1k": "Swin",
    r"vit_\w+\.(dino|mae)": "self-supervised Transformer",
    r"(vit|deit3?)_\w+\.(augreg|fb)_in1k": "supervised Transformer",
    r"(resnet|vgg)\w+\.(tv2?|a[123]h?|gluon)_in1k": "supervised CNN",
}


@dataclass(frozen=True)
class Settings:
    layers: tuple[str, ...] = ()
    depths: int | None = None
    pool: str = "mean"
    untrained: bool = False
    seed: int = 0
    batch_size: int | None = None
    workers: int | None = None
    device: str | None = None  # None: the CPU, or wherever a user's own module lies
    progress: bool = False

    def __post_init__(self) -> None:
        if self.pool not in POOLS:
            raise InputError(f"There is no pool {self.pool!r}. Choose from {', '.join(POOLS)}.")
        if self.layers and self.depths:
            raise InputError("Give either layers or depths, not both.")
        for name in ("depths", "batch_size", "workers"):
            if (value := getattr(self, name)) is not None and value < 1:
                raise InputError(f"{name} must be at least 1, not {value}.")
        check_device(self.device or "cpu")


@dataclass(frozen=True)
class Model:
    architecture: str  # a timm name, or a Hugging Face name or folder
    checkpoint: str = ""  # a file, a URL, UNTRAINED, or nothing for the published weights
    prefix: str = ""
    name: str = ""
    family: str = ""
    layers: tuple[str, ...] = ()
    mean: tuple[float, ...] = ()
    std: tuple[float, ...] = ()
    source: str = field(default="", compare=False)
    licence: str = field(default="", compare=False)

    @property
    def is_url(self) -> bool:
        return self.checkpoint.startswith(("http://", "https://"))

    @property
    def is_untrained(self) -> bool:
        return self.checkpoint == UNTRAINED

    @property
    def has_checkpoint(self) -> bool:
        return bool(self.checkpoint) and not self.is_untrained

    @property
    def origin(self) -> str:
        """The checkpoint as it may be shown: a URL's query can hold an access token."""
        return self.checkpoint.partition("?")[0] if self.is_url else self.checkpoint

    def labelled(self, bare_name: str) -> Self:
        """With a name and a family. `bare_name` is the architecture's, without its weights."""
        name = Path(self.architecture).name
        if self.is_untrained:
            name, family = f"{bare_name}-{UNTRAINED}", UNTRAINED
        elif self.checkpoint:
            name, family = f"{bare_name}-{Path(self.origin).stem}", _kind(bare_name)
        else:
            known = (f for pattern, f in FAMILY_PATTERNS.items() if re.fullmatch(pattern, name))
            family = next(known, _kind(bare_name))
        return replace(self, name=self.name or name, family=self.family or family)

    def control(self) -> Self:
        return type(self)(self.architecture, UNTRAINED, layers=self.layers)


def read_models(requests: Iterable[PathLike]) -> list[Model]:
    models: list[Model] = []
    for request in requests:
        text = os.fspath(request).strip()
        if text.lower() == "families":
            models += _built_in().values()
        elif text in _built_in():
            models.append(_built_in()[text])
        elif Path(text).suffix.lower() in SPREADSHEETS:
            models += read_roster(Path(text).expanduser())
        else:
            architecture, equals, checkpoint = text.partition("=")
            if equals and not checkpoint.strip():  # as from an unset shell variable
                raise InputError(f"{text} names no checkpoint after the equals sign.")
            models.append(_model({"model": architecture, "checkpoint": checkpoint}, Path()))
    if not models:
        raise InputError("No model was named. Try resnet18.a1_in1k, or `families` for all 35.")
    return models


def read_roster(path: Path) -> list[Model]:
    table = read_table(path, expect=COLUMNS)
    if "model" not in table:
        raise InputError(f"{path} has no column `model`. A roster lists one model in each row.")
    # A misspelt `checkpoint` column would quietly give the published weights instead.
    if unknown := [column for column in table if column not in COLUMNS]:
        raise InputError(
            f"{path} has the unknown column {unknown[0]!r}. A roster's columns are: "
            f"{', '.join(COLUMNS)}."
        )
    try:
        rows = table.to_dict("records")
        return [_model({str(k): v for k, v in row.items()}, path.parent) for row in rows]
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


@cache
def _built_in() -> dict[str, Model]:
    return {model.name or model.architecture: model for model in read_roster(FAMILIES)}


def _model(row: Mapping[str, str], folder: Path) -> Model:
    cells = {column: text.strip() for column, text in row.items()}
    architecture = cells.pop("model")
    if not architecture:
        raise InputError("A model has no architecture. Write NAME or ARCHITECTURE=CHECKPOINT.")
    model = Model(
        _located(architecture, folder),
        family=cells.pop("family", "") or cells.get("group", ""),
        layers=tuple(re.findall(r"[^\s,;]+", cells.pop("layers", ""))),
        mean=_per_channel(cells.pop("mean", "")),
        std=_per_channel(cells.pop("std", "")),
        **{column: text for column, text in cells.items() if column != "group"},
    )
    if model.is_url and "@" in urlsplit(model.checkpoint).netloc:
        raise InputError("A URL with a password cannot be used. Download the checkpoint first.")
    if not model.has_checkpoint or model.is_url:
        return model
    file = folder / Path(model.checkpoint).expanduser()
    if not file.is_file():
        raise InputError(f"The checkpoint {file} does not exist.")
    return replace(model, checkpoint=str(file.absolute()))


def _located(architecture: str, folder: Path) -> str:
    """A model folder's full path, or else the name as it is."""
    local = folder / Path(architecture).expanduser()
    if (local / "config.json").is_file():
        return str(local.resolve())
    if local.is_file() or architecture.startswith((".", "/", "~")):
        raise InputError(
            f"{local} is not a model folder with a config.json. A file of weights needs its "
            "architecture: write ARCHITECTURE=CHECKPOINT."
        )
    return architecture


def _per_channel(text: str) -> tuple[float, ...]:
    try:
        numbers = tuple(float(number) for number in re.findall(r"[^\s,;()\[\]]+", text))
        if len(numbers) in (0, 1, 3) and all(0 <= number <= 1 for number in numbers):
            return numbers * 3 if len(numbers) == 1 else numbers
    except ValueError:
        pass
    raise InputError(f"{text!r} is no mean or std. Write one or three numbers from 0 to 1.")


def _kind(bare_name: str) -> str:
    return re.split(r"(?<!v)\d|[_-]", bare_name)[0] or bare_name  # resnet, convnextv2
