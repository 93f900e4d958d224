"""A finished study, and its folder."""

import os
from pathlib import Path

from repweave.io.tables import write_table
from repweave.output import OutputFolder
from repweave.results import Results
from repweave.study.storage import FILE, read_dataset, write_dataset
from repweave.study.tables import TABLES


class Study(Results):
    """Everything that `analyse` found. All of it is in `dataset`, which is saved as study.nc."""

    def save(self, folder: str | os.PathLike[str]) -> Path:
        """Write study.nc, the tables, the figures and report.html, all together or not at all.

        An earlier study in the folder is replaced; a file that repweave did not write never is.
        """
        from repweave.report import write_report

        output = OutputFolder(folder)
        with output.writing(replacing=["tables/*", "figures/*"]) as staging:
            write_dataset(self.dataset, staging / FILE)
            (staging / "tables").mkdir()
            for name, make in TABLES.items():
                if (table := make(self)) is not None:
                    write_table(table, staging / name)
            write_report(self, staging)
        return output.path

    def __repr__(self) -> str:
        sizes, attrs = self.dataset.sizes, self.dataset.attrs
        table = self.separability[["auc", "dprime", "identified", "p"]]
        return (
            f"Study of {sizes['member']} {'simulated ' * int(attrs['simulated'])}members in "
            f"{sizes['group_a']} groups, on {attrs['n_stimuli']} "
            f"{'time points' if self.settings['rows'] == 'time' else 'stimuli'}\n"
            f"{table.rename_axis(None).to_string(float_format='{:.3f}'.format)}\n{self.verdict[0]}"
        )

    def _repr_html_(self) -> str:
        from repweave.report import summary_html

        return summary_html(self)


def load(path: str | os.PathLike[str]) -> Study:
    """Read a saved study from its folder, or from its study.nc."""
    file = Path(path).expanduser()
    if file.is_dir():
        OutputFolder(file).settle()
        file /= FILE
    return Study(read_dataset(file))


def study_files() -> list[str]:
    """Every path, relative to the output folder, that `Study.save` may write."""
    from repweave.report import report_files

    return [FILE, *TABLES, *report_files(None)]
