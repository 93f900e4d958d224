"""One simulated NSD session at full size: repweave, a plain read of the file, and the usual way.

Needs Linux, 2 GB of temporary disk and 7 GiB of memory (for the usual way). Each row runs in a new
process after its file has been dropped from the page cache; imports are not timed.
"""

import os
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import h5py
import nibabel as nib
import numpy as np
from isal import igzip
from scipy.io import savemat

from repweave.io.nsd import import_nsd

SHAPE = (81, 104, 83)  # subject 1 at 1.8 mm
TRIALS = 750
SHARED_TRIALS = 75
SESSION = "nsddata_betas/ppdata/subj01/func1pt8mm/betas_fithrf_GLMdenoise_RR/betas_session01"


def anatomy():
    """An ellipsoid of brain, and the paper's ten regions as slabs of a shell at its back."""
    x, y, z = np.meshgrid(*(np.linspace(-1, 1, n) for n in SHAPE), indexing="ij")
    radius = np.sqrt(x**2 + y**2 + z**2)
    visual = (radius > 0.74) & (radius < 0.92) & (y < -0.54)
    regions = np.zeros(SHAPE, np.int16)
    sizes = [600, 750, 830, 600, 650, 540, 690, 7600, 7600]
    regions[visual] = 1 + np.digitize(np.arange(visual.sum()), np.cumsum(sizes))
    return radius < 1, regions


def simulate(folder):
    brain, regions = anatomy()
    rng = np.random.default_rng(0)
    betas = np.zeros((TRIALS, *SHAPE[::-1]), np.int16)
    for volume in betas:
        volume[brain.T] = 500 * rng.standard_normal(brain.sum(), np.float32)
    atlases = {"prf-visualrois": regions * (regions < 8), "streams": (regions - 3) * (regions > 7)}
    images = np.arange(1, 10_001)
    order = np.r_[images[:SHARED_TRIALS], images[1000 : 1000 + TRIALS - SHARED_TRIALS]]
    design = {"subjectim": np.tile(images, (8, 1)), "sharedix": images[:1000]}
    for root in (folder / "hdf5", folder / "nii.gz"):
        roi, experiment = (
            root / "nsddata" / name for name in ("ppdata/subj01/func1pt8mm/roi", "experiments/nsd")
        )
        for each in (roi, experiment, (root / SESSION).parent):
            each.mkdir(parents=True)
        savemat(experiment / "nsd_expdesign.mat", design | {"masterordering": order})
        for name, labels in atlases.items():
            nib.save(nib.Nifti1Image(labels, np.eye(4)), roi / f"{name}.nii.gz")

    with igzip.open(folder / f"nii.gz/{SESSION}.nii.gz", "wb") as stream:
        nib.Nifti1Image(betas.T, np.eye(4)).to_stream(stream)
    with h5py.File(folder / f"hdf5/{SESSION}.hdf5", "w") as file:
        dataset = file.create_dataset("betas", betas.shape, np.int16, chunks=(TRIALS, 1, 1, 1))
        write = dataset.id.write_direct_chunk
        for z, y in np.ndindex(betas.shape[1:3]):
            for x, series in enumerate(betas[:, z, y].T.copy()):
                write((0, z, y, x), series)


def plain_read(root, file, regions):
    buffer = bytearray(1 << 20)
    with file.open("rb", buffering=0) as stream:
        while stream.readinto(buffer):
            pass


def usual_way(root, file, regions):
    if file.suffix == ".hdf5":
        box = tuple(slice(axis.min(), axis.max() + 1) for axis in np.nonzero(regions.T))
        with h5py.File(file) as hdf5:
            betas = hdf5["betas"][:, *box].T[regions[box[::-1]] > 0] / 300
    else:
        betas = nib.load(file).get_fdata()[regions > 0] / 300
    scores = (betas - betas.mean(1, keepdims=True)) / betas.std(1, keepdims=True)
    return scores[regions[regions > 0] == 1, :SHARED_TRIALS].T


def with_repweave(root, file, regions):
    import_nsd(root, root / "out", subjects=1)
    return np.load(root / "out/subjects/subj01/V1v.npy")


def measure(way, root, file):
    regions = anatomy()[1]
    with file.open("rb") as stream:
        os.fsync(stream.fileno())
        os.posix_fadvise(stream.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    started, cpu = time.perf_counter(), time.process_time()
    v1v = way(root, file, regions)
    seconds, cpu = time.perf_counter() - started, time.process_time() - cpu
    return seconds, cpu, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20, v1v


def main():
    usual = {"hdf5": "h5py, the regions' bounding box", "nii.gz": "nibabel, `get_fdata()`"}
    with (
        tempfile.TemporaryDirectory() as folder,
        ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as processes,
    ):
        processes.submit(simulate, Path(folder)).result()
        print(f"One simulated session, {np.count_nonzero(anatomy()[1]):,} voxels wanted.\n")
        print("| File | Way | Seconds | CPU seconds | Peak GiB |\n|---|---|--:|--:|--:|")
        for suffix, name in usual.items():
            root = Path(folder, suffix)
            file = root / f"{SESSION}.{suffix}"
            ways = {"plain read": plain_read, name: usual_way, "repweave": with_repweave}
            results = []
            for title, way in ways.items():
                seconds, cpu, peak, v1v = processes.submit(measure, way, root, file).result()
                results.append(v1v)
                size = f".{suffix}, {file.stat().st_size / 1e6:,.0f} MB"
                print(f"| {size} | {title} | {seconds:.2f} | {cpu:.2f} | {peak:.2f} |", flush=True)
            np.testing.assert_allclose(results[2], results[1], atol=1e-5)


if __name__ == "__main__":
    main()
