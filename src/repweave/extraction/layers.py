"""Which layers of a model are read: those named, or blocks at evenly spaced depths."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from difflib import get_close_matches

from torch import nn

from repweave.errors import InputError

FINAL = "final"  # the last representation before the classifier
CONTAINERS = (nn.Sequential, nn.ModuleList)
LISTED_AT_MOST = 150


def choose_layers(
    module: nn.Module, name: str, layers: Sequence[str], depths: int | None
) -> tuple[str, ...]:
    if not layers:
        return _at_depths(module, name, depths or 1)
    # Lists of layers are never called themselves, so they have no output.
    valid = [FINAL] + [
        layer
        for layer, child in module.named_modules()
        if layer and not isinstance(child, nn.ModuleList | nn.ModuleDict)
    ]
    for layer in layers:
        if layer not in valid:
            raise InputError(f"{name} has no layer {layer!r}. {_describe(valid, layer)}")
    return tuple(dict.fromkeys(layers))


def _describe(valid: list[str], wrong: str) -> str:
    listed, dots = valid, max(layer.count(".") for layer in valid)
    while len(listed) > LISTED_AT_MOST and dots:
        listed = [layer for layer in valid if layer.count(".") < dots]
        dots -= 1
    inner = "" if listed is valid else f", and {len(valid) - len(listed)} layers inside these"
    close = get_close_matches(wrong, valid, n=1)
    hint = f"Did you mean {close[0]!r}? " if close else ""
    return f"{hint}Its layers are: {', '.join(listed)}{inner}."


def _at_depths(module: nn.Module, name: str, depths: int) -> tuple[str, ...]:
    if depths == 1:
        return (FINAL,)
    blocks = list(_blocks(module)) or max(_activations(module), _landmarks(module), key=len)
    if not blocks:
        raise InputError(f"{name} has no sequence of blocks to take depths from. Name its layers.")
    depths = min(depths, len(blocks))
    return (*(blocks[step * len(blocks) // depths - 1] for step in range(1, depths)), FINAL)


def _blocks(module: nn.Module, path: str = "") -> Iterator[str]:
    """The repeated units of the trunk, such as residual blocks, but not their branches."""
    for name, child in module.named_children():
        if name in ("stem", "downsample", "head"):
            continue
        is_layered = any(p.ndim > 1 for part in child.children() for p in part.parameters())
        if _is_stage(module) and is_layered and not _is_stage(child):
            yield path + name
        else:
            yield from _blocks(child, f"{path}{name}.")


def _is_stage(module: nn.Module) -> bool:
    return isinstance(module, CONTAINERS) or type(module).__name__.endswith("Stage")


def _landmarks(module: nn.Module) -> list[str]:
    """Where timm says that the resolution changes."""
    return [feature["module"] for feature in getattr(module, "feature_info", ())]


def _activations(module: nn.Module) -> list[str]:
    """The steps of a plain chain such as VGG."""
    return [
        name
        for name, child in module.named_modules()
        if type(child).__module__ == nn.ReLU.__module__
        and isinstance(module.get_submodule(name.rpartition(".")[0]), CONTAINERS)
    ]
