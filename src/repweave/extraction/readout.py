"""How each kind of model is run, and where its last representation before the classifier lies."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from torch import Tensor, nn

from repweave.errors import InputError

CLASSIFIER_NAMES = {"fc", "head", "heads", "classifier"}

# Given the pool: the final representation, and what it is. Called once the hooks are gone,
# since it may run the model's head again.
Final = Callable[[str], tuple[Tensor, str]]


def library_of(module: nn.Module) -> str:
    return type(module).__module__.partition(".")[0]


def run(module: nn.Module, inputs: Tensor) -> Final:
    """Run the whole model once."""
    if library_of(module) == "timm" and hasattr(module, "forward_head"):
        return _run_timm(module, inputs)
    return _run_plain(module, inputs)


def first_tensor(output: Any) -> Tensor:
    """Layers that also return attention or state put their own output first."""
    while isinstance(output, Mapping | tuple | list) and output:
        output = next(iter(output.values() if isinstance(output, Mapping) else output))
    if not isinstance(output, Tensor):
        raise InputError(f"it gives a {type(output).__name__} where a tensor is needed.")
    return output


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
