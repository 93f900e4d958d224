"""`extract` beside a plain timm loop: time and agreement of the features.

    python -m benchmarks.extraction [--device cuda] [--images N] [--thingsvision PYTHON]

Weights are random, since they do not change the speed, so no network is needed. Each contender
runs in a process of its own and is timed from building its models to holding the features;
imports and the start of the GPU are not counted. thingsvision pins old versions of torch and
NumPy, so it runs from the Python of another environment.
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

ONE = ["resnet18.tv_in1k"]
SMALL = [
    *("resnet18.tv_in1k", "deit_tiny_patch16_224.fb_in1k", "convnext_atto.d2_in1k"),
    *("mobilenetv3_small_100.lamb_in1k", "regnetx_002.pycls_in1k"),
]
# Title, models, the photographs' size, and their count as a multiple of --images.
CASES = [
    ("ResNet-18", ONE, (425, 425), 4),
    ("ResNet-18", ONE, (3000, 2000), 1),
    ("5 small models", SMALL, (3000, 2000), 1),
]


def write_photographs(folder, size, count):
    """Enlarged parts of real photographs, with a camera's grain."""
    from sklearn.datasets import load_sample_images

    folder.mkdir()
    rng = np.random.default_rng(0)
    grain = rng.integers(-6, 7, (size[1], size[0], 1), dtype=np.int16)
    originals = [Image.fromarray(pixels) for pixels in load_sample_images().images]
    for number in range(count):
        left, top = rng.integers(0, 150), rng.integers(0, 100)
        part = originals[number % 2].resize(size, box=(left, top, left + 480, top + 320))
        pixels = (np.asarray(part) + grain).clip(0, 255).astype(np.uint8)
        Image.fromarray(pixels).save(folder / f"{number:05}.jpg", quality=90)


def write_weights(folder):
    import timm
    import torch

    torch.manual_seed(0)
    for name in SMALL:
        model = timm.create_model(name, num_classes=0)
        for part in model.modules():
            if isinstance(part, torch.nn.BatchNorm2d):  # none at zero, so that every layer counts
                part.reset_parameters()
        torch.save(model.state_dict(), folder / f"{name}.pth")


def timm_model(name, folder, device):
    import timm

    model = timm.create_model(name, num_classes=0, checkpoint_path=str(folder / f"{name}.pth"))
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    return model.eval().to(device), transform


def timm_loop(images, names, folder, device, workers=0):
    import torch

    files = sorted(images.iterdir())

    def features(name):
        model, transform = timm_model(name, folder, device)

        def collate(files):
            return torch.stack([transform(Image.open(file).convert("RGB")) for file in files])

        loader = torch.utils.data.DataLoader(
            files, 32, collate_fn=collate, num_workers=workers, multiprocessing_context=context
        )
        rows = []
        for batch in loader:
            if hasattr(model, "num_prefix_tokens"):
                tokens = model.forward_features(batch.to(device))
                rows.append(tokens[:, model.num_prefix_tokens :].mean(1).cpu())
            else:
                rows.append(model(batch.to(device)).cpu())
        return torch.cat(rows).numpy()

    context = "fork" if workers else None
    with torch.inference_mode():
        return [features(name) for name in names]


def timm_loop_with_workers(images, names, folder, device):
    from repweave.devices import cores

    return timm_loop(images, names, folder, device, cores())


def thingsvision(images, names, folder, device):
    from thingsvision import get_extractor_from_model
    from thingsvision.utils.data import DataLoader, ImageDataset

    def features(name):
        model, transform = timm_model(name, folder, device)
        extractor = get_extractor_from_model(model=model, device=device, backend="pt")
        dataset = ImageDataset(str(images), str(folder), backend="pt", transforms=transform)
        layer = "norm" if hasattr(model, "num_prefix_tokens") else list(model._modules)[-1]
        found = extractor.extract_features(DataLoader(dataset, 32, "pt"), layer, False)
        return found[:, model.num_prefix_tokens :].mean(1) if found.ndim == 3 else found

    return [features(name) for name in names]


def repweave(images, names, folder, device):
    import repweave as rw

    with tempfile.TemporaryDirectory() as out:
        models = [f"{name}={folder / name}.pth" for name in names]
        cohort = rw.extract(images, models, out, device=device)
        return [np.load(Path(out, f"{name}.npy")) for name in cohort.names]


CONTENDERS = {
    "repweave": (repweave, ["repweave.extraction.runner", "repweave.extraction.from_timm"]),
    "timm loop": (timm_loop, ["timm"]),
    "timm loop, a loader process per core": (timm_loop_with_workers, ["repweave.devices"]),
    "thingsvision": (thingsvision, ["thingsvision"]),
}


def contend(name, images, names, folder, device):
    """Runs in the contender's own process."""
    import timm  # noqa: F401
    import torch

    run, imports = CONTENDERS[name]
    for module in imports:
        __import__(module)
    if name != "repweave":  # which does this itself; with TF32 the features would differ
        torch.backends.cudnn.allow_tf32 = False
    torch.nn.Conv2d(3, 3, 3).to(device)(torch.ones(1, 3, 8, 8, device=device))
    started, cpu = time.perf_counter(), time.process_time()
    features = run(Path(images), names, Path(folder), device)
    seconds, cpu = time.perf_counter() - started, time.process_time() - cpu
    np.savez(Path(folder, "features.npz"), *features)
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu += children.ru_utime + children.ru_stime
    Path(folder, "cost.json").write_text(json.dumps([seconds, cpu]))


def measure(python, *arguments):
    script = f"from benchmarks.extraction import contend; contend(*{arguments!r})"
    done = subprocess.run(
        [python, "-c", script], capture_output=True, cwd=Path(__file__).parents[1]
    )
    if done.returncode:
        raise RuntimeError(done.stderr.decode())
    folder = Path(arguments[3])
    with np.load(folder / "features.npz") as features:
        return *json.loads((folder / "cost.json").read_text()), list(features.values())


def main(device="cpu", images=32, thingsvision=None):
    pythons = dict.fromkeys(CONTENDERS, sys.executable) | {"thingsvision": thingsvision}
    print("| Job | Contender | Seconds | CPU seconds | Times repweave's | Largest difference |")
    print("|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        write_weights(Path(scratch))
        for title, names, size, multiple in CASES:
            folder = Path(scratch, str(size[0]))
            if not folder.exists():
                write_photographs(folder, size, images * multiple)
            job = f"{title}, {images * multiple} JPEGs of {size[0]} x {size[1]}"
            for name, python in pythons.items():
                if python is None:
                    continue
                seconds, cpu, found = measure(python, name, str(folder), names, scratch, device)
                if name == "repweave":
                    our_seconds, ours = seconds, found
                gap = max(abs(a - b).max() / abs(a).max() for a, b in zip(ours, found, strict=True))
                cells = f"{seconds:.1f} | {cpu:.1f} | {seconds / our_seconds:.1f} | {gap:.0e}"
                print(f"| {job} | {name} | {cells} |", flush=True)
    print("\nDifferences are from repweave's features, relative to the largest of them.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--images", type=int, default=32, help="how many large photographs")
    parser.add_argument("--thingsvision", metavar="PYTHON", help="a Python that has thingsvision")
    main(**vars(parser.parse_args()))
