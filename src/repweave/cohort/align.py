"""Put members on the same rows: by id where there are ids, and by position where there are none."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from repweave.cohort.ids import Ids, natural_order, refuse_clash
from repweave.cohort.member import TRANSPOSE, Member, described
from repweave.cohort.rows import Index
from repweave.errors import InputError, Problems
from repweave.wording import some

Labelled = Sequence[tuple[Member, Ids | None]]  # each member with the ids of its present rows


def align(labelled: Labelled, problems: Problems) -> tuple[list[Member], Ids | None] | None:
    """The members on the stimuli that all share, in natural order; None if that cannot be done."""
    found = Problems()
    members = [member for member, _ in labelled]
    named = {ids: member.name for member, ids in reversed(labelled) if ids is not None}
    if any(ids is None for _, ids in labelled):
        with found.noting():
            _check_positions(labelled, named, found)
        labelled = [(member, next(iter(named), None)) for member in members]
    if len(named) > 1:
        fullest = max(reversed(named), key=len)
        for ids, name in reversed(named.items()):
            with found.noting():
                refuse_clash(name, set(ids), named[fullest], set(fullest))
    if named and not found and not (shared := set.intersection(*map(set, named))):
        found.append(
            "No stimulus is shared by all members. Leave out those that saw other stimuli."
        )
    problems.extend(found)
    if found or not named:
        return None if found else (members, None)

    stimuli = natural_order(shared)
    lookup = cache(lambda ids: positions(ids, stimuli))
    everything = len(offered_by_any(members))
    return [
        replace(
            member.take(lookup(ids)),
            missing_stimuli=everything - len(member.offered) if member.offered else 0,
        )
        for member, ids in labelled
    ], stimuli


def offered_by_any(members: Sequence[Member]) -> set[str]:
    return set().union(*{member.offered or () for member in members})


def positions(ids: Ids, wanted: Ids) -> Index:
    place = {name: row for row, name in enumerate(ids)}
    return np.array([place[name] for name in wanted], np.intp)


def time_order(members: Sequence[Member], stimuli: Ids) -> Ids:
    """The stimuli in the order of the members' own files."""
    used = set(stimuli)
    orders = {
        tuple(name for name in offered if name in used): member
        for offered, member in {m.offered: m.name for m in members}.items()
        if offered
    }
    if len(orders) == 1:
        return next(iter(orders))
    if (natural := natural_order(stimuli)) in orders:
        return natural
    raise InputError(
        f"Rows are time points, but {some(map(repr, orders.values()), 2)} list them in different "
        "orders, so the order in time is unknown. Put every member's rows in order of time."
    )


def _check_positions(labelled: Labelled, named: dict[Ids, str], found: Problems) -> None:
    """Rows without ids are matched by position, which needs one order and equal counts."""
    bare = [member for member, ids in labelled if ids is None]
    if named:
        with_ids = [(member, ids) for member, ids in labelled if ids is not None]
        ids, example = with_ids[0][1], with_ids[0][0]
        if ids != natural_order(ids) or any(
            member.offered not in (ids, None) or member.picks.repeated for member, _ in with_ids
        ):
            raise InputError(
                f"Some members have stimulus ids, such as {example.name!r}, and some have none: "
                f"{some(member.name for member in bare)}. The ids are not one sorted list, so "
                "there is no telling which rows belong together. Give stimuli for every member."
            )
        usual = len(ids)
    else:
        # Among members of unequal widths, the stimuli are the length that most shapes contain.
        lengths = Counter(n for m in bare for n in {len(m.picks), m.source.shape[1]})
        rows = Counter(len(member.picks) for member in bare)
        usual = max(rows, key=lambda n: (lengths[n], rows[n]))
        example = next(member for member in bare if len(member.picks) == usual)
        if len(rows) > 1 and _all_transposed(bare, rows):
            raise InputError(
                f"The members have unequal row counts ({some(rows)}) but all have "
                f"{example.source.shape[1]:,} columns. {TRANSPOSE}"
            )
    for member in bare:
        if len(member.picks) != usual:
            width = member.source.shape[1]
            advice = (
                "Every member needs the same stimuli; give stimulus ids to use the shared ones."
            )
            found.append(
                f"{described(member.name, member.file)} has {len(member.picks):,} rows x "
                f"{width:,} columns, but {example.name!r} has {usual:,} rows. "
                + (TRANSPOSE if width == usual else advice)
            )


def _all_transposed(members: Sequence[Member], rows: Counter[int]) -> bool:
    one_width = len({member.source.shape[1] for member in members}) == 1
    return one_width and len(rows) > 2 and 2 * max(rows.values()) <= len(members)
