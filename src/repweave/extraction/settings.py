"""What to read from the models, and where to run them."""

from __future__ import annotations

from dataclasses import dataclass

from repweave.devices import check_device
from repweave.errors import InputError

POOLS = ("mean", "cls", "flatten")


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
