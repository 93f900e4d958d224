"""Where batches come from: a folder decoded ahead of the models, or a user's data loader."""

from __future__ import annotations

import uuid
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from repweave.errors import InputError
from repweave.extraction.images import ImageFolder, decode
from repweave.extraction.network import Preprocessing
from repweave.extraction.readout import first_tensor

Batch = Callable[[Preprocessing], Tensor]  # the same images, as each model wants them
Prepared = dict[str, Tensor | Exception]


class FolderFeed:
    def __init__(self, images: ImageFolder, batch_size: int, workers: int) -> None:
        self._images, self._batch_size, self._workers = images, batch_size, workers
        self.stimuli: Sequence[str] | None = images.ids
        self.n_batches = -(-len(images.ids) // batch_size)
        with ThreadPoolExecutor(workers) as threads:
            self.digest = images.digest(threads)

    def check(self) -> None:
        with ThreadPoolExecutor(self._workers) as threads:
            self._images.check(threads)

    def batches(self, preprocessings: Iterable[Preprocessing]) -> Iterator[Batch]:
        """Each image is decoded once, and only a few batches exist at any time."""
        distinct = {preprocessing.key: preprocessing for preprocessing in preprocessings}
        files = iter(self._images.files)
        ahead: deque[Future[Prepared]] = deque()
        window = 2 * max(self._batch_size, self._workers)
        with ThreadPoolExecutor(self._workers) as threads:
            for _ in range(self.n_batches):
                for file in islice(files, window - len(ahead)):
                    ahead.append(threads.submit(_prepare, file, distinct.values()))
                size = min(self._batch_size, len(ahead))
                yield partial(_stack, [ahead.popleft().result() for _ in range(size)])


class LoaderFeed:
    def __init__(self, loader: Iterable[Any], stimuli: Sequence[str] | None) -> None:
        self._loader, self.stimuli = loader, stimuli
        self.digest = f"unknown-{uuid.uuid4()}"  # what a loader holds is known only by running it
        try:
            self.n_batches = len(loader) if isinstance(loader, Sized) else 0
        except TypeError:  # a DataLoader on a stream
            self.n_batches = 0

    def check(self) -> None:
        loader = self._loader
        is_loader = isinstance(loader, DataLoader)
        if not is_loader and (isinstance(loader, Dataset) or hasattr(loader, "shape")):
            raise InputError("Images must come in batches: wrap them in a torch DataLoader.")
        if not isinstance(loader, DataLoader):
            return
        sampler = getattr(loader.batch_sampler, "sampler", loader.sampler)
        shuffles = "Random" in type(sampler).__name__ or getattr(sampler, "shuffle", False)
        if shuffles or not loader.in_order:
            raise InputError(
                "The data loader shuffles, so no row could be matched to its stimulus. "
                "Make it with shuffle=False."
            )
        if getattr(loader.batch_sampler, "drop_last", False):
            raise InputError("The data loader can lose stimuli. Make it with drop_last=False.")

    def batches(self, preprocessings: Iterable[Preprocessing]) -> Iterator[Batch]:
        for batch in self._loader:
            yield partial(_copy, first_tensor(batch))


Feed = FolderFeed | LoaderFeed


def _prepare(file: Path, preprocessings: Iterable[Preprocessing]) -> Prepared:
    image = decode(file)
    prepared: Prepared = {}
    for preprocessing in preprocessings:
        try:
            prepared[preprocessing.key] = preprocessing.prepare(image)
        except Exception as error:  # only the models that need this one fail
            error.add_note(f"while preparing {file}")
            prepared[preprocessing.key] = error
    return prepared


def _stack(images: list[Prepared], preprocessing: Preprocessing) -> Tensor:
    tensors = []
    for image in images:
        if isinstance(tensor := image[preprocessing.key], Exception):
            raise tensor
        tensors.append(tensor)
    return torch.stack(tensors)


def _copy(batch: Tensor, preprocessing: Preprocessing) -> Tensor:
    return batch.clone()  # a model may work on its input in place
