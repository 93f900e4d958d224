"""Jobs for modules that the user built."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping
from dataclasses import replace

import torch
from PIL.Image import Image
from torch import Tensor, nn

from repweave.errors import InputError
from repweave.extraction.jobs import Job
from repweave.extraction.layers import choose_layers
from repweave.extraction.network import Network, Preprocessing
from repweave.extraction.settings import Settings


def plan_own(
    modules: Mapping[str, nn.Module],
    settings: Settings,
    transform: Callable[[Image], Tensor] | None,
    prefix_tokens: int | None,
    channels_last: bool | None,
) -> list[Job]:
    if settings.untrained:
        raise InputError(
            "Only you know how your module starts out. Pass a freshly made one beside it: "
            '{"trained": model, "untrained": fresh}.'
        )
    preprocessing = Preprocessing("own", transform or torch.as_tensor)

    def job(name: str, module: nn.Module) -> Job:
        _require_independent_images(name, module)
        layers = choose_layers(module, name, settings.layers, settings.depths)
        kind = f"{type(module).__module__}.{type(module).__qualname__}"
        about = {"class": kind, "preprocessing": repr(transform) if transform else "the loader's"}
        network = Network(module, preprocessing, about, prefix_tokens, channels_last)
        if settings.device and not _is_on(network.device, torch.device(settings.device)):
            moved = copy.deepcopy(module).to(settings.device)
            network = replace(network, module=moved)
        return Job(name, name, layers, None, lambda: network)

    return [job(str(name), module) for name, module in modules.items()]


def _is_on(device: torch.device, wanted: torch.device) -> bool:
    return device.type == wanted.type and wanted.index in (None, device.index)


def _require_independent_images(name: str, module: nn.Module) -> None:
    for layer, part in module.named_modules():
        if isinstance(part, nn.modules.batchnorm._BatchNorm) and not part.track_running_stats:
            raise InputError(
                f"The layer {layer!r} of {name} keeps no running statistics, so each image's "
                "features would depend on the other images in its batch."
            )
