"""What the report costs: time to draw and write it, and the size of the page."""

import tempfile
import time
from pathlib import Path

import numpy as np

import repweave as rw
from repweave.study.study import write_report


def many_members(n_groups: int = 40, n_subjects: int = 10) -> rw.Cohort:
    """Small simulated members, since only their number matters to the report."""
    random = np.random.default_rng(0)
    signals = random.normal(size=(n_groups, 60, 12)).cumsum(axis=0)
    labels = [(group, subject) for subject in range(n_subjects) for group in range(n_groups)]
    return rw.Cohort(
        {f"s{s}_region{g}": signals[g] + 3 * random.normal(size=(60, 12)) for g, s in labels},
        groups=[f"region{group}" for group, _ in labels],
        subjects=[f"s{subject}" for _, subject in labels],
        simulated=True,
    )


def main() -> None:
    demo = rw.analyse(rw.simulate())
    studies = {
        "Demo, first report in a process (imports included)": demo,
        "Demo, again": demo,
        "400 simulated members, 2 metrics": rw.analyse(many_members(), metrics=["rsa", "cka"]),
    }
    print("| Report | Members | Wall (s) | CPU (s) | report.html (MB) |\n|---|---|---|---|---|")
    for title, study in studies.items():
        with tempfile.TemporaryDirectory() as folder:
            wall, cpu = time.perf_counter(), time.process_time()
            write_report(study, Path(folder))
            wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
            size = (Path(folder) / "report.html").stat().st_size / 1e6
        print(f"| {title} | {len(study.clusters)} | {wall:.1f} | {cpu:.1f} | {size:.1f} |")


if __name__ == "__main__":
    main()
