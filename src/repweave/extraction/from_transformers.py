"""Models of Hugging Face transformers. Code that comes with a model is never run."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
import transformers
from PIL.Image import Image
from torch import Tensor, nn

from repweave.errors import InputError
from repweave.extraction.network import Preprocessing
from repweave.extraction.roster import Model

NAME = "transformers"


def resolve(model: Model) -> tuple[str, str]:
    return model.architecture, Path(model.architecture).name


def build(model: Model) -> nn.Module:
    if model.checkpoint:
        return skeleton(model)
    with _quietly():
        whole, loading = transformers.AutoModel.from_pretrained(
            model.architecture,
            config=_config(model),
            dtype=torch.float32,
            weights_only=True,
            trust_remote_code=False,
            output_loading_info=True,
        )
    module = _image_encoder(whole)
    ours = {id(value) for value in module.state_dict(keep_vars=True).values()}
    state = whole.state_dict(keep_vars=True)
    if unset := sorted(key for key in loading["missing_keys"] if id(state.get(key)) in ours):
        raise InputError(
            f"{model.architecture} leaves {len(unset)} weights unset, such as {unset[0]}."
        )
    return module


def skeleton(model: Model) -> nn.Module:
    with _quietly():
        return _image_encoder(
            transformers.AutoModel.from_config(
                _config(model), dtype=torch.float32, trust_remote_code=False
            )
        )


def preprocessing(model: Model, module: nn.Module) -> tuple[Preprocessing, dict[str, Any]]:
    given = {"image_mean": model.mean, "image_std": model.std}
    with _quietly():
        processor = transformers.AutoImageProcessor.from_pretrained(
            model.architecture,
            trust_remote_code=False,
            **{name: list(value) for name, value in given.items() if value},
        )

    def prepare(image: Image) -> Tensor:
        return torch.as_tensor(processor(images=image, return_tensors="pt")["pixel_values"][0])

    settings = processor.to_json_string()
    return Preprocessing(settings, prepare), json.loads(settings)


def _config(model: Model) -> Any:
    return transformers.AutoConfig.from_pretrained(model.architecture, trust_remote_code=False)


def _image_encoder(whole: Any) -> nn.Module:
    module = getattr(whole, "vision_model", whole)  # one tower of CLIP and its like
    if getattr(module, "main_input_name", "pixel_values") != "pixel_values":
        raise InputError(f"{type(whole).__name__} does not take images. Name a vision model.")
    # Classifiers are published without this dense layer on the class token, and it is not read.
    if isinstance(getattr(getattr(module, "pooler", None), "dense", None), nn.Linear):
        module.pooler = None
    if module.config.model_type == "vit_mae":
        _show_every_patch(module)
    return module  # type: ignore[no-any-return]


def _show_every_patch(module: Any) -> None:
    """A masked autoencoder hides and shuffles patches at random, even when evaluating."""
    module.config.mask_ratio = 0.0
    order = torch.arange(float(module.embeddings.patch_embeddings.num_patches))

    def in_order(_: Any, args: tuple[Tensor], kwargs: dict[str, Any]) -> Any:
        return args, kwargs | {"noise": order.to(args[0].device).expand(len(args[0]), -1)}

    module.register_forward_pre_hook(in_order, with_kwargs=True)


@contextmanager
def _quietly() -> Iterator[None]:
    """Without the warning that the classifier's weights went unused."""
    logging = transformers.utils.logging
    verbosity, hook = logging.get_verbosity(), logging.set_tqdm_hook(_without_bar)
    logging.set_verbosity_error()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        logging.set_tqdm_hook(hook)


def _without_bar(tqdm: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    return tqdm(*args, **kwargs | {"disable": True})
