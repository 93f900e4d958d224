"""The members of one study, on the same stimuli."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from repweave.cohort.align import Labelled, align, offered_by_any, positions, time_order
from repweave.cohort.arguments import recordings_from
from repweave.cohort.arrays import as_matrix
from repweave.cohort.ids import Ids, natural_order
from repweave.cohort.member import (
    Borrowed,
    Member,
    Recording,
    check_member_count,
    described,
    side_by_side,
)
from repweave.cohort.notes import describe
from repweave.cohort.rows import (
    Blocking,
    Index,
    Picks,
    first_seen,
    merge_blocks,
    refuse_uneven_gaps,
    without_row_numbers,
)
from repweave.cohort.serial import refuse_smooth_rows
from repweave.cohort.table import Labels, as_frame, refuse_repeated_names, unify
from repweave.errors import InputError, Problems
from repweave.wording import counted, some

if TYPE_CHECKING:
    import pandas as pd

Rows = Literal["stimuli", "time"]


@dataclass(frozen=True, init=False, eq=False, repr=False)
class Cohort:
    """Matrices of stimuli x units, aligned by stimulus id, with their groups and subjects.

    `arrays` is a mapping from names to matrices, or a sequence of them: NumPy, pandas, xarray,
    torch or rsatoolbox. `groups` and `subjects` are mappings by name, or sequences. `stimuli`
    (an id for each row) and `blocks` are one sequence for all members, or mappings by name.
    `columns` holds whatever else is known of the members, as a members table would: a DataFrame,
    or a mapping from a column's name to one value for each member.
    """

    members: tuple[Member, ...]
    stimuli: Ids | None
    blocks: Index | None
    rows: Rows | None
    lost_stimuli: int
    simulated: bool
    _remarks: tuple[str, ...]
    _rows_are_named: bool  # ids that only count upwards do not rule out time

    def __init__(
        self,
        arrays: Mapping[Any, Any] | Iterable[Any],
        groups: Labels | None = None,
        subjects: Labels | None = None,
        stimuli: Labels | None = None,
        blocks: Labels | None = None,
        rows: str | None = None,
        simulated: bool = False,
        *,
        columns: Mapping[str, Labels] | pd.DataFrame | None = None,
    ) -> None:
        problems = Problems()
        recordings = recordings_from(arrays, groups, subjects, stimuli, blocks, columns, problems)
        vars(self).update(vars(self.assemble(recordings, problems, rows)), simulated=simulated)

    @classmethod
    def assemble(
        cls,
        recordings: Sequence[Recording],
        problems: Problems,
        rows: str | None = None,
        remarks: Sequence[str] = (),
    ) -> Cohort:
        """Align and screen recordings. One error holds the problems so far and any new ones."""
        labels = without_row_numbers([recording.labels for recording in recordings])
        with problems.noting():
            refuse_uneven_gaps(labels)
        members = list(map(Member.of, recordings, labels))
        cohort = cls._aligned(
            [(member, member.offered) for member in members],
            [(each.ids, each.blocks) for each in dict.fromkeys(labels) if each.blocks],
            problems,
        )
        cohort = cohort._but(
            _remarks=(*remarks, *cohort._remarks),
            _rows_are_named=any(each.ids and not each.counter for each in labels),
        )
        return cohort if rows is None else cohort.with_rows(rows)

    def join(*cohorts: Cohort) -> Cohort:
        """The members of all these cohorts, aligned again by stimulus id."""
        settled = {cohort.rows for cohort in cohorts} - {None}
        if len(settled) > 1:
            raise InputError("Rows are stimuli in one of these cohorts and time points in another.")
        joined = Cohort._aligned(
            [(member, cohort.stimuli) for cohort in cohorts for member in cohort.members],
            [(c.stimuli, c.blocks.tolist()) for c in cohorts if c.blocks is not None],
            Problems(),
        )
        remarks = (remark for cohort in (*cohorts, joined) for remark in cohort._remarks)
        joined = joined._but(
            simulated=any(cohort.simulated for cohort in cohorts),
            _remarks=tuple(dict.fromkeys(remarks)),
            _rows_are_named=any(cohort._rows_are_named for cohort in cohorts),
        )
        return joined.with_rows(settled.pop()) if settled else joined

    def __len__(self) -> int:
        return len(self.members)

    def __repr__(self) -> str:
        return f"<{'Simulated cohort' if self.simulated else 'Cohort'}: {self.summary}>"

    @property
    def summary(self) -> str:
        groups, subjects = (len(set(labels) - {None}) for labels in (self.groups, self.subjects))
        counts = {"member": len(self), "group": groups, "subject": subjects}
        parts = [counted(count, noun) for noun, count in counts.items() if count]
        return ", ".join([*parts, counted(self.n_stimuli, "stimulus", "stimuli")])

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(member.name for member in self.members)

    @property
    def groups(self) -> tuple[str | None, ...]:
        return tuple(member.group for member in self.members)

    @property
    def subjects(self) -> tuple[str | None, ...]:
        return tuple(member.subject for member in self.members)

    @property
    def table(self) -> pd.DataFrame:
        """The members table, by name: `group`, `subject`, and then every other column."""
        return as_frame(self.names, [member.row for member in self.members])

    @property
    def n_stimuli(self) -> int:
        return len(self.members[0].picks)

    @cached_property
    def notes(self) -> tuple[str, ...]:
        """What was done to the input: stimuli lost, units dropped, repeats averaged."""
        return (*describe(self.members, self.lost_stimuli), *self._remarks)

    def with_rows(self, rows: str | None) -> Cohort:
        """Settle whether rows are "stimuli" or "time". With None, stop if they might be either."""
        if rows not in (None, "stimuli", "time"):
            raise InputError(f'rows is "stimuli" or "time", not {rows!r}.')
        if self.rows and rows in (None, self.rows):
            return self
        if rows is None and not self._rows_are_named:
            refuse_smooth_rows(self.members)
        settled = self._but(rows=rows or "stimuli")
        if self.stimuli is None:
            return settled
        ids = self.stimuli
        order = time_order(self.members, ids) if rows == "time" else natural_order(ids)
        return settled if order == ids else settled._on(positions(ids, order))

    def with_arrays(self, arrays: Iterable[Any]) -> Cohort:
        """The same members on other numbers: a matrix for each, in order, on this cohort's rows."""
        arrays, n = list(arrays), self.n_stimuli
        if len(arrays) != len(self):
            raise InputError(
                f"Give one array for each of {len(self):,} members, not {len(arrays):,}."
            )
        members = []
        for member, array in zip(self.members, arrays, strict=True):
            where = described(member.name, "")
            source = Borrowed(as_matrix(array, where))
            if source.shape[0] != n:
                raise InputError(f"{where} has {source.shape[0]:,} rows, but the cohort has {n:,}.")
            members.append(
                replace(member, source=source, picks=Picks.each(n), columns=None, dropped_units=0)
            )
        return self._but(members=tuple(members))._screened()

    def select(self, names: Iterable[str]) -> Cohort:
        """These members, in this order, on the same stimuli as before."""
        names, by_name = list(names), dict(zip(self.names, self.members, strict=True))
        if not names or not by_name.keys() >= set(names):
            unknown = some(repr(name) for name in names if name not in by_name) or "nothing"
            raise InputError(f"Cannot select {unknown}. The members are {some(by_name, 20)}.")
        refuse_repeated_names(names)
        return self._but(members=tuple(by_name[name] for name in names))

    def cut(self, units: int) -> Cohort:
        """Each member cut to at most this many units, chosen by a seed from its own numbers."""
        if units < 1:
            raise InputError(f"Members cannot be cut to {units} units.")
        return self._but(members=tuple(side_by_side(lambda m: m.cut(units), self.members)))

    def take(self, row_indices: ArrayLike) -> Cohort:
        """Only these rows. Units that turn constant are dropped."""
        rows = np.arange(self.n_stimuli)[np.asarray(row_indices)]
        return self._on(rows)._screened()

    def split_halves(self, seed: int = 0) -> tuple[Cohort, Cohort]:
        """The members that have repeats, twice, each time averaged over half of the repeats."""
        repeated = [member for member in self.members if member.picks.repeated]
        rows = np.flatnonzero(np.all([member.picks.counts > 1 for member in repeated], axis=0))
        if not repeated or not rows.size:
            raise InputError(
                "Split halves need repeats: rows with the same stimulus id, for the same stimuli "
                "in every member that has any. This cohort has none. `nsd` and `regions` average "
                "them unless you give --keep-repeats."
            )
        whole = self._but(members=tuple(repeated))._on(rows)
        # One seed for all, so that the regions of one subject are split by the same trials.
        halves = [member.picks.halves(np.random.default_rng(seed)) for member in whole.members]

        def side(which: int) -> Cohort:
            pairs = zip(whole.members, halves, strict=True)
            return whole._but(members=tuple(replace(m, picks=h[which]) for m, h in pairs))

        return side(0)._screened(), side(1)._screened()

    @classmethod
    def _aligned(
        cls, labelled: Labelled, blockings: Sequence[Blocking], problems: Problems
    ) -> Cohort:
        if not labelled:
            problems.raise_any()
            raise InputError("A cohort needs at least one member.")
        check_member_count(len(labelled))
        with problems.noting():
            refuse_repeated_names([member.name for member, _ in labelled])
        blocks, stimuli = None, None
        if aligned := align(labelled, problems):
            members, stimuli = aligned
            labelled = [(member, stimuli) for member in members]
            with problems.noting():
                blocks = merge_blocks(stimuli, len(members[0].picks), blockings)
        members = _screen(labelled, problems)
        table, remarks = unify([member.row for member in members])
        members = [replace(m, row=row) for m, row in zip(members, table, strict=True)]
        offered = [set(ids) for ids in {member.offered for member in members} if ids]
        return object.__new__(cls)._but(
            members=tuple(members),
            stimuli=stimuli,
            blocks=blocks,
            rows=None,
            lost_stimuli=len(offered_by_any(members) - set.intersection(*offered or [set()])),
            simulated=False,
            _remarks=tuple(remarks),
        )

    def _on(self, rows: Index) -> Cohort:
        ids = self.stimuli
        return self._but(
            members=tuple(member.take(rows) for member in self.members),
            stimuli=None if ids is None else tuple(ids[row] for row in rows),
            blocks=None if self.blocks is None else first_seen(self.blocks[rows].tolist()),
        )

    def _screened(self) -> Cohort:
        members = _screen([(member, self.stimuli) for member in self.members], Problems())
        return self._but(members=tuple(members))

    def _but(self, **changes: Any) -> Cohort:
        changed = object.__new__(type(self))
        vars(changed).update(vars(self), **changes)
        vars(changed).pop("notes", None)
        return changed


def _screen(labelled: Labelled, problems: Problems) -> list[Member]:
    """Screen every member, then raise all the problems there are."""
    ids = dict(labelled)

    def attempt(member: Member) -> Member | str:
        try:
            return member.screened(ids[member])
        except InputError as error:
            return str(error)

    outcomes = side_by_side(attempt, [member for member, _ in labelled])
    problems.extend(outcome for outcome in outcomes if isinstance(outcome, str))
    problems.raise_any()
    return [outcome for outcome in outcomes if isinstance(outcome, Member)]
