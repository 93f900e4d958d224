"""From a members table to the pairs that are left out, the permutations and the folds."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from repweave.cohort import column_labels, find_column
from repweave.design.copies import Copy
from repweave.design.resampling import Folds, Permutations
from repweave.errors import InputError
from repweave.matrices import Codes, Mask, encode
from repweave.wording import counted, some

INDIVIDUALS = ("subject", "model")  # the first that a member has counts
_PARTS = "layer|step|epoch|checkpoint|ckpt"
_PART_COLUMN = re.compile(rf"(?<![a-z])({_PARTS})(?![a-z])", re.IGNORECASE)
_PART_IN_NAME = re.compile(rf"(?<![a-z])({_PARTS}|stage)[-_. ]?\d+|@.+", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Design:
    """Who is independent of whom, and who is in which group.

    `kin` has a code for each member. Members with one code are not independent: they come from one
    individual, from relatives, or from individuals that hold copies of the same responses.
    """

    table: pd.DataFrame  # with `group` as chosen
    groups: Codes  # in order of first appearance; -1 for none
    kin: Codes
    kinds: np.ndarray  # the column that names each member's individual, or ""
    related: str | None = None
    within: str | None = None
    copies: Sequence[Copy] = ()

    @classmethod
    def of(
        cls,
        table: pd.DataFrame,
        *,
        group: str | None = None,
        related: str | None = None,
        within: str | None = None,
        copies: Sequence[Copy] = (),
    ) -> "Design":
        """`group`, `related` and `within` name columns of the members table."""
        related, within = _heading(table, related), _heading(table, within)
        if group is None and {related, within} & {"region", "family"}:
            # A family of twins is no family of models, so it does not compete for the grouping.
            group = _other_grouping(table, {related, within})
        if group is not None:
            table = table.assign(group=column_labels(table, group))

        kinds, individuals = _individuals(table)
        if (
            len(set(individuals)) == 1
        ):  # there is nobody else, so its members are all we can compare
            kinds, individuals = np.full(len(table), ""), [""] * len(table)
        kin = _linked([individuals, _labels(table, related)], copies)
        return cls(table, encode(table["group"]), kin, kinds, related, within, copies)

    def among(self, members: Codes) -> "Design":
        """The design of a resample."""
        kin = encode(self.kin[members])
        return replace(
            self,
            table=self.table.iloc[members],
            groups=self.groups[members],
            kin=kin if kin.any() else np.arange(len(kin)),
            kinds=self.kinds[members],
            copies=(),
        )

    @property
    def group_names(self) -> list[str]:
        return [name for name in dict.fromkeys(self.table["group"]) if name]

    @property
    def brains(self) -> Mask:
        return np.asarray(self.kinds == "subject")

    @cached_property
    def cells(self) -> Codes:
        """The members of one kin in one group are one observation, which is their cell."""
        return encode(zip(self.kin.tolist(), self.groups.tolist(), strict=True))

    @cached_property
    def first_in_cell(self) -> Codes:
        return np.unique(self.cells, return_index=True)[1]

    @cached_property
    def permutations(self) -> Permutations:
        """A kin that holds several groups exchanges them within itself, and the others whole.

        With `within`, cells are only exchanged with those that have the same values.
        """
        kin = self.kin[self.first_in_cell]
        several = np.bincount(kin)[kin] > 1
        sites = defaultdict[int, set[str]](set)
        for cell, site in zip(self.cells.tolist(), _labels(self.table, self.within), strict=True):
            sites[cell].add(site)
        strata = np.stack([np.where(several, kin, -1), encode(map(frozenset, sites.values()))])
        block = np.unique(strata, axis=1, return_inverse=True)[1].ravel()
        return Permutations(
            self._exchange(several[self.cells]),
            self.cells,
            self.groups[self.first_in_cell],
            tuple(np.flatnonzero(block == code) for code in range(block.max() + 1)),
        )

    @cached_property
    def folds(self) -> Folds:
        """Brains are left out if there are several, and any models are dealt among them."""
        brains, everyone = self.brains, np.ones(len(self.kin), dtype=bool)
        if len(np.unique(self.kin[brains])) > 1:
            return Folds.dealt(self.noun(brains), self.kin, brains, self.groups)
        # Leaving out the only brain would take all of its groups along.
        units = np.where(brains, -1 - np.arange(len(brains)), self.kin)
        unit = self.noun(~brains)
        if brains.any() and unit != "members":
            unit += " and regions"
        return Folds.dealt(unit, units, everyone, self.groups)

    def noun(self, members: Mask | slice = slice(None)) -> str:
        """What these members' kin are called, in the plural."""
        kinds = set(self.kinds[members].tolist()) - {""}
        noun = "individuals" if len(kinds) > 1 else f"{next(iter(kinds), 'member')}s"
        has_relatives = any(np.array(_labels(self.table, self.related))[members])
        return f"sets of related {noun}" if has_relatives else noun

    def dependence(self) -> str:
        """What makes members kin here, as words to follow "members that"."""
        kinds = [kind for kind in INDIVIDUALS if kind in self.kinds]
        causes = [f"come from one {' or '.join(kinds)}"] * bool(kinds)
        causes += [f"have the same {self.related}"] * bool(self.related)
        causes += ["are linked by copies of the same responses"] * bool(self.copies)
        return " or ".join(causes)

    @property
    def lone_groups(self) -> list[str]:
        """The groups that have no two independent members."""
        sizes = np.bincount(self.groups[self.first_in_cell])
        return [name for name, size in zip(self.group_names, sizes, strict=True) if size < 2]

    def notes(self) -> Iterator[str]:
        """What was taken to be dependent, where a reader might not expect it."""
        kinds, individuals = _individuals(self.table)
        names, sizes = self.table.index, Counter(filter(None, individuals))
        if individuals[0] and len(set(individuals)) == 1:
            yield (
                f"All members come from the {individuals[0]}, so no pair is left out for that, "
                f"and the results say nothing of other {kinds[0]}s."
            )
        elif models := {
            name: size for name, size in sizes.items() if name.startswith("model") and size > 1
        }:
            listing = some((f"{size} of the {name}" for name, size in models.items()), 8)
            yield f"The members of one model were taken as one individual: {listing}."
        subjects = zip(individuals, self.table["group"], self.brains, strict=True)
        repeated = Counter((name, group) for name, group, brain in subjects if brain)
        if twice := [f"{name} in {group!r}" for (name, group), n in repeated.items() if n > 1]:
            yield f"A subject's members in one group were tested as one: {some(twice, 3)}."
        if self.related:
            yield (
                f"Individuals with the same {self.related} were taken as not independent, which "
                f"leaves {counted(self.kin.max() + 1, 'independent set')}."
            )
        if self.copies:
            pairs = some(f"{names[i]} and {names[j]}" for i, j, _ in self.copies)
            yield (
                f"Some members are copies or near copies: {pairs}. They and their individuals "
                "were taken as not independent. Check the members' files."
            )

    def require_individuals(self) -> None:
        """Refuse members that look like parts of one network, if nothing says which."""
        known = zip(_individuals(self.table)[1], _labels(self.table, self.related), strict=True)
        unknown = self.table[[not any(labels) for labels in known]]
        clues = [
            f"The members table has a column {column!r}"
            for column in unknown.columns
            if _PART_COLUMN.search(column) and len(set(column_labels(unknown, column)) - {""}) > 1
        ]
        stems = defaultdict(list)
        for name in unknown.index:
            if _PART_IN_NAME.search(name):
                stems[_PART_IN_NAME.sub("", name)].append(name)
        clues += [f"There are members {_quoted(alike)}" for alike in stems.values() if alike[1:]]
        if clues:
            raise InputError(
                f"{clues[0]}, but nothing says which network each comes from, and the layers or "
                "checkpoints of one network are not independent. Name it in a column 'model' (in "
                'Python, columns={"model": ...}). If they are independent, give each a name of its '
                "own there."
            )

    def require_groups(self) -> None:
        """Refuse a grouping whose separation cannot be measured and tested."""
        self._require_labels()
        self._refuse_copies_across_groups()
        names, lone = self.group_names, self.lone_groups
        if len(names) < 2:
            raise InputError(
                f"All members are in the group {names[0]!r}, but the analysis needs at least 2 "
                "groups of 2 members. For scores alone, use repweave.compare."
            )
        if len(names) - len(lone) < 2:
            sizes = Counter(self.table["group"])
            single, tied = ([n for n in lone if (sizes[n] > 1) == many] for many in (False, True))
            causes = [f"There is only one member in {_quoted(single)}."] if single else []
            if tied:
                causes.append(f"In {_quoted(tied)} the members all {self.dependence()}.")
            raise InputError(
                "The analysis needs at least 2 groups of 2 independent members. "
                f"{' '.join(causes)} Add individuals, or for scores alone use repweave.compare."
            )
        if self.within and self.permutations.smallest_p == 1:
            raise InputError(
                f"No group labels can be exchanged within a {self.within}, so a difference between "
                f"the groups cannot be told from one between values of {self.within}."
            )

    def _require_labels(self) -> None:
        ungrouped = self.table[self.groups < 0]
        if not len(ungrouped):
            return
        if (ungrouped.reindex(columns=["region", "family"], fill_value="") != "").all(axis=1).any():
            raise InputError(
                "The members have both a region and a family. Say which is the group: "
                '--group region or --group family (in Python, group="region").'
            )
        fault = f"There is no group for {_quoted(ungrouped.index)}"
        raise InputError(
            f"{fault if self.group_names else 'No member has a group'}. The analysis asks how well "
            "groups (regions, model families) separate, so every member needs one: give the "
            "members table a column `group` or name another with --group, or in Python pass "
            "groups=. For scores alone, use repweave.compare."
        )

    def _refuse_copies_across_groups(self) -> None:
        """Only a network's own layers, or declared relatives, have a reason to be the same."""
        models = [name * name.startswith("model") for name in _individuals(self.table)[1]]
        declared = _linked([models, _labels(self.table, self.related)], ())
        names, groups = self.table.index, self.table["group"].to_list()
        if pairs := [
            f"{names[i]} ({groups[i]}) and {names[j]} ({groups[j]})"
            for i, j, whole in self.copies
            if whole and groups[i] != groups[j] and declared[i] != declared[j]
        ]:
            raise InputError(
                f"Members in different groups hold the same responses: {some(pairs)}. Correct "
                "their files in the members table, or remove one of each pair. If they really "
                "share them, as networks with frozen layers do, declare it with --related."
            )

    def _exchange(self, several: Mask) -> str:
        """How labels are permuted, in words. `several` marks the kin that hold several groups."""
        ways = [f"within {self.noun(several)}"] if several.any() else []
        if not several.all():
            noun = self.noun(~several)
            whole = "among members" if noun == "members" else f"among whole {noun}"
            ways.append(whole + " for the rest" * len(ways))
        return ", and ".join(ways) + f", of the same {self.within}" * bool(self.within)


def _heading(table: pd.DataFrame, column: str | None) -> str | None:
    if column is not None:
        column_labels(table, column)  # refuses a column that is not there
    return column and find_column(table, column)


def _labels(table: pd.DataFrame, column: str | None) -> list[str]:
    return [""] * len(table) if column is None else column_labels(table, column)


def _other_grouping(table: pd.DataFrame, taken: set[str | None]) -> str | None:
    free = [name for name in ("region", "family") if name in table and name not in taken]
    return free[0] if free and not all(table["group"]) else None


def _individuals(table: pd.DataFrame) -> tuple[np.ndarray, list[str]]:
    """Each member's kind of individual and its name, such as "model 'vit'"; "" for none."""
    columns = (_labels(table, find_column(table, kind)) for kind in INDIVIDUALS)
    named = [
        next(((kind, name) for kind, name in zip(INDIVIDUALS, row, strict=True) if name), ("", ""))
        for row in zip(*columns, strict=True)
    ]
    return np.array([kind for kind, _ in named]), [n and f"{kind} {n!r}" for kind, n in named]


def _linked(labellings: list[list[str]], copies: Sequence[Copy]) -> Codes:
    """One code for the members that any shared label or copy connects."""
    links = [(copy.first, copy.second) for copy in copies]
    for labels in labellings:
        first: dict[str, int] = {}
        links += [(i, first.setdefault(label, i)) for i, label in enumerate(labels) if label]
    size, ends = len(labellings[0]), np.array(links, dtype=np.intp).reshape(-1, 2).T
    graph = coo_array((np.ones(len(links)), tuple(ends)), shape=(size, size))
    return encode(connected_components(graph, directed=False)[1])


def _quoted(names: "Sequence[str] | pd.Index[str]") -> str:
    return some(map(repr, names))
