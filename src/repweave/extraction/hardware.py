"""How much the device that runs the models is given at a time."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from repweave.devices import free_gpu_bytes, full_precision

# Models that are in memory together share one decoding of the images.
WEIGHT_BYTES_ON_CPU = 2**29
SHARE_OF_GPU_FOR_WEIGHTS = 0.25


def default_batch_size(device: str, cores: int) -> int:
    """A CPU is fastest on batches small enough to stay in its cache."""
    return 64 if device.startswith("cuda") else min(4 * cores, 64)


def weight_budget(device: str) -> float:
    free = free_gpu_bytes(device)
    return WEIGHT_BYTES_ON_CPU if free is None else max(free * SHARE_OF_GPU_FOR_WEIGHTS, 1)


@contextmanager
def computing(workers: int | None) -> Iterator[None]:
    threads = torch.get_num_threads()
    torch.set_num_threads(workers or threads)
    try:
        with full_precision("cuda"):  # whatever the device: a user's module may lie on a GPU
            yield
    finally:
        torch.set_num_threads(threads)
