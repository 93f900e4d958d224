"""From a layer's output to one row of units per image."""

from __future__ import annotations

from dataclasses import dataclass
from math import isqrt

from torch import Tensor

from repweave.errors import InputError


@dataclass(frozen=True)
class Layout:
    """What is known about the axes of a model's outputs."""

    prefix_tokens: int | None = None  # class, distillation and register tokens; None if unstated
    channels_last: bool = False
    square: bool = False  # square images give square maps, which shows where space lies

    def prefix_of(self, tokens: int) -> int:
        """How many of these tokens are not patches."""
        beyond_grid = tokens - isqrt(tokens) ** 2
        if self.prefix_tokens is None:
            if not self.square:
                raise InputError(
                    "its output has three axes, and the model does not say how many class tokens "
                    "come first. If they are (image, token, unit), pass prefix_tokens; "
                    "otherwise use the pool 'flatten'."
                )
            return beyond_grid
        patches = max(tokens - self.prefix_tokens, 0)
        if self.square and not beyond_grid and isqrt(patches) ** 2 != patches:
            return 0  # a layer that runs before the class token is put in front
        return self.prefix_tokens

    def space_of(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        """The spatial axes of a feature map. One model can hold maps of both layouts."""
        last = self.channels_last
        if self.square and len(shape) == 4 and (shape[1] == shape[2]) != (shape[2] == shape[3]):
            last = shape[1] == shape[2]
        return tuple(range(1, len(shape) - 1) if last else range(2, len(shape)))


def pooled(output: Tensor, pool: str, layout: Layout) -> tuple[Tensor, str]:
    """Images x units in float32, and what was done to get them.

    The result is always a copy, because a later in-place operation may overwrite `output`.
    """
    output = output.float()
    if output.ndim <= 2 or pool == "flatten":
        how = "left to the model" if output.ndim <= 2 else "flattened"
        return output.reshape(len(output), -1).clone(), how
    if output.ndim > 3:
        return output.mean(layout.space_of(output.shape)), "mean over space"
    prefix = layout.prefix_of(output.shape[1])
    if pool == "cls" and prefix:
        return output[:, 0].clone(), "class token"
    if prefix >= output.shape[1]:
        raise InputError("its output holds class tokens only. Use the pool 'cls'.")
    return output[:, prefix:].mean(1), f"mean over {output.shape[1] - prefix} patch tokens"
