"""A model ready to run, and the way from its layers' outputs to one row of units per image."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from math import isqrt
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from PIL.Image import Image
from torch import Tensor, nn

from repweave.errors import InputError

FINAL = "final"  # the last representation before the classifier
CLASSIFIER_NAMES = {"fc", "head", "heads", "classifier"}

# Given the pool: the final representation, and what it is. Called once the hooks are gone,
# since it may run the model's head again.
Final = Callable[[str], tuple[Tensor, str]]


@dataclass(frozen=True)
class Preprocessing:
    """Models with equal `key` share the result of `prepare`, which is the costly step."""

    key: str
    prepare: Callable[[Image], Tensor]  # one image, in a decoding thread
    finish: Callable[[Tensor], Tensor] = lambda batch: batch  # a batch, on the device


Batch = Callable[[Preprocessing], Tensor]  # the same images, as each model wants them


class Features(NamedTuple):
    values: NDArray[np.float32]  # images x units
    taken_from: str
    pooling: str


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


@dataclass(frozen=True)
class Network:
    module: nn.Module
    preprocessing: Preprocessing
    about: dict[str, Any] = field(default_factory=dict)  # recorded with its features
    prefix_tokens: int | None = None  # these two overrule what the module says
    channels_last: bool | None = None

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
                final = _run(self.module, inputs)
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
    tensor = first_tensor(output)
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


def first_tensor(output: Any) -> Tensor:
    """Layers that also return attention or state put their own output first."""
    while isinstance(output, Mapping | tuple | list) and output:
        output = next(iter(output.values() if isinstance(output, Mapping) else output))
    if not isinstance(output, Tensor):
        raise InputError(f"it gives a {type(output).__name__} where a tensor is needed.")
    return output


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


def _run(module: nn.Module, inputs: Tensor) -> Final:
    """Run the whole model once."""
    if type(module).__module__.startswith("timm.") and hasattr(module, "forward_head"):
        return _run_timm(module, inputs)
    return _run_plain(module, inputs)


def _run_timm(module: Any, inputs: Tensor) -> Final:
    trunk = module.forward_features(inputs)
    module.forward_head(trunk)  # for layers named inside the head

    def final(pool: str) -> tuple[Tensor, str]:
        # A Transformer's head usually takes the class token, so its tokens are pooled by us.
        # The head is left to trunks that end in several streams, or in class tokens alone.
        has_tokens = isinstance(trunk, Tensor) and trunk.ndim == 3 and trunk.shape[1] > 2
        head_averages = getattr(module, "global_pool", None) == "avg"
        if pool == "flatten" or (has_tokens and not (head_averages and pool == "mean")):
            return first_tensor(trunk), "output of the trunk"
        return module.forward_head(trunk, pre_logits=True), "input of the classifier"

    return final


def _run_plain(module: nn.Module, inputs: Tensor) -> Final:
    fed: list[Tensor] = []
    name = _classifier(module)
    if name is None:
        output = module(inputs)
    else:
        classifier = module.get_submodule(name)
        with classifier.register_forward_pre_hook(lambda _, args: fed.append(args[0])):
            output = module(inputs)

    def final(pool: str) -> tuple[Tensor, str]:
        if fed:
            return fed[-1], f"input of the classifier ({name})"
        trunk = getattr(output, "last_hidden_state", None)  # a model of transformers
        if trunk is None:
            return first_tensor(output), "output of the model"
        summary = getattr(output, "pooler_output", None)
        if trunk.ndim == 4 and summary is not None and pool != "flatten":
            return summary.flatten(1), "input of the classifier"
        return trunk, "output of the trunk"

    return final


def _classifier(module: nn.Module) -> str | None:
    """The last linear layer, if it is named as classifiers are."""
    linear = [name for name, child in module.named_modules() if isinstance(child, nn.Linear)]
    return linear[-1] if linear and linear[-1].partition(".")[0] in CLASSIFIER_NAMES else None
