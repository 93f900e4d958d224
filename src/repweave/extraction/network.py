"""A model ready to run: its module, its preprocessing, and the reading of its layers."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from PIL.Image import Image
from torch import Tensor, nn

from repweave.errors import InputError
from repweave.extraction import readout
from repweave.extraction.layers import FINAL
from repweave.extraction.pooling import Layout, pooled


@dataclass(frozen=True)
class Preprocessing:
    """Models with equal `key` share the result of `prepare`, which is the costly step."""

    key: str
    prepare: Callable[[Image], Tensor]  # one image, in a decoding thread
    finish: Callable[[Tensor], Tensor] = lambda batch: batch  # a batch, on the device


class Features(NamedTuple):
    values: NDArray[np.float32]  # images x units
    taken_from: str
    pooling: str


@dataclass(frozen=True)
class Network:
    module: nn.Module
    preprocessing: Preprocessing
    about: dict[str, Any] = field(default_factory=dict)  # recorded with its features
    prefix_tokens: int | None = None  # these two overrule what the module says
    channels_last: bool | None = None

    @property
    def nbytes(self) -> int:
        return sum(parameter.nbytes for parameter in self.module.parameters())

    @property
    def device(self) -> torch.device:
        return self._first_weight().device

    def features(self, batch: Tensor, layers: Sequence[str], pool: str) -> dict[str, Features]:
        inputs = self.preprocessing.finish(batch.to(self.device))
        if inputs.is_floating_point() and self._first_weight().is_floating_point():
            inputs = inputs.to(self._first_weight().dtype)
        layout = self._layout(inputs)
        found: dict[str, Features] = {}

        def keep(layer: str, output: Any, taken_from: str) -> None:
            try:
                if layer in found:
                    raise InputError("it runs more than once per image. Name another layer.")
                found[layer] = _read(output, len(inputs), pool, layout, taken_from)
            except InputError as error:
                raise InputError(f"The layer {layer!r} cannot be used: {error}") from None

        def hook(layer: str, module: nn.Module, args: Any, output: Any) -> None:
            keep(layer, output, f"output of {layer}")

        with torch.no_grad(), _evaluating(self.module):
            with ExitStack() as hooks:
                for layer in set(layers) - {FINAL}:
                    child = self.module.get_submodule(layer)
                    hooks.enter_context(child.register_forward_hook(partial(hook, layer)))
                final = readout.run(self.module, inputs)
            if FINAL in layers:
                keep(FINAL, *final(pool))
        for layer in set(layers) - set(found):
            raise InputError(f"The layer {layer!r} does not run in this model. Name another.")
        return found

    def _first_weight(self) -> Tensor:
        return next(self.module.parameters(), torch.empty(0))

    def _layout(self, inputs: Tensor) -> Layout:
        prefix, last = self.prefix_tokens, self.channels_last
        return Layout(
            getattr(self.module, "num_prefix_tokens", None) if prefix is None else prefix,
            getattr(self.module, "output_fmt", None) == "NHWC" if last is None else last,
            square=inputs.ndim == 4 and inputs.shape[2] == inputs.shape[3],
        )


def _read(output: Any, images: int, pool: str, layout: Layout, taken_from: str) -> Features:
    tensor = readout.first_tensor(output)
    if tensor.shape[:1] != (images,):
        raise InputError(
            f"{images} images gave the shape {tuple(tensor.shape)}, whose first axis is not "
            "the images. Name the block that holds this layer."
        )
    values, pooling = pooled(tensor, pool, layout)
    array = values.cpu().numpy()
    if not np.isfinite(array).all():
        raise InputError("it gives NaN or infinity. Check the model's weights and its input.")
    return Features(array, taken_from, pooling)


@contextmanager
def _evaluating(module: nn.Module) -> Iterator[None]:
    """Switch off dropout and batch statistics, then put every part back as it was."""
    modes = [(part, part.training) for part in module.modules()]
    module.eval()
    try:
        yield
    finally:
        for part, training in modes:
            part.training = training
