"""What was done to the input, in plain sentences."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from repweave.cohort.align import offered_by_any
from repweave.cohort.ids import natural_order
from repweave.cohort.member import Member
from repweave.wording import counted, some

NAMED = 8


def describe(members: Sequence[Member], lost: int) -> Iterator[str]:
    if lost:
        everything = offered_by_any(members)
        lacking = (
            f"{m.name} lacks {m.missing_stimuli:,}"
            + (f" ({some(natural_order(absent), 3)})" if absent else "")
            for m in members
            if m.missing_stimuli
            for absent in [everything.difference(m.offered or ())]
        )
        who = some(lacking, NAMED)
        yield (
            f"{counted(lost, 'stimulus was', 'stimuli were')} left out because not every member "
            f"has {'it' if lost == 1 else 'them'}, leaving {len(members[0].picks):,}"
            + (f": {who}." if who else ".")
        )
    if dropped := [m for m in members if m.dropped_units]:
        total = counted(sum(m.dropped_units for m in dropped), "unit was", "units were")
        where = some((f"{m.dropped_units:,} in {m.name}" for m in dropped), NAMED)
        yield f"{total} dropped for being constant or NaN throughout: {where}."
    if repeats := [int(m.picks.counts.max()) for m in members if m.picks.repeated]:
        yield (
            f"Repeats of a stimulus (up to {max(repeats):,}) were averaged in "
            f"{counted(len(repeats), 'member')}."
        )
    if 0 < len(bare := [m.name for m in members if m.offered is None]) < len(members):
        yield f"Rows without stimulus ids were taken in the others' order: {some(bare, NAMED)}."
