"""Who is independent of whom. In a column, each character is one member's label."""

import numpy as np
import pandas as pd
import pytest
from studies import design_of

from repweave import InputError
from repweave.design import Design
from repweave.design.clues import Copy


def labellings(design):
    names = np.array(design.group_names)
    return {"".join(names[row]) for row in design.permutations.labellings[:, design.cells]}


@pytest.mark.parametrize(
    ("columns", "kin"),
    [
        ({"model": "xxyy  "}, "001123"),
        ({"subjects": "st st ", "model": "xxxxxy"}, "012013"),  # the subject wins
        ({"subjects": "xx    ", "model": "  xx  "}, "001123"),  # a namesake is no kin
        ({"subjects": "ssssss"}, "012345"),
        ({"model": "xxxxxx"}, "000000"),
        ({"subjects": "ssssss", "model": "xxyyzz"}, "001122"),
        ({"subjects": "sssss "}, "000001"),
        ({"subjects": "stuvww", "home": "aab b ", "related": "Home"}, "001211"),
        ({"subjects": "ssssss", "run": "112233", "related": "run"}, "001122"),
    ],
)
def test_kin(columns, kin):
    assert "".join(map(str, design_of("ababab", **columns).kin)) == kin


def test_the_layers_of_a_network_change_family_together():
    design = design_of("aaaabbb", model="wwwxyyz")
    assert design.permutations.description == "among whole models"
    assert labellings(design) == {"aaaabbb", "aaabaab", "aaabbba", "bbbaaab", "bbbabba", "bbbbaaa"}


def test_a_region_that_is_listed_twice_moves_as_one():
    design = design_of("aabbaabb", "sssstttt")
    assert labellings(design) == {"aabbaabb", "aabbbbaa", "bbaaaabb", "bbaabbaa"}
    assert "s in a, s in b" in next(design.notes())


def test_twins_move_together_or_swap_with_each_other():
    design = design_of("ppccpc", "stuvwx", home="112233", related="home")
    assert labellings(design) == {"ppccpc", "ppcccp", "ccpppc", "ccppcp"}


def test_twins_exchange_their_regions_in_the_same_way():
    design = design_of("abababab", "ssttuuvv", home="11112222", related="home")
    assert labellings(design) == {"abababab", "ababbaba", "babaabab", "babababa"}


def test_individuals_stay_within_their_site():
    design = design_of("ppcpc", "stuvw", site="11122", within="site")
    assert labellings(design) == {a + b for a in ("ppc", "pcp", "cpp") for b in ("pc", "cp")}
    assert design.permutations.description == "among whole subjects, separately for each site"


def test_twins_at_two_sites_are_not_swapped():
    design = design_of("pcpc", "stuv", home="1122", site="1211", related="home", within="site")
    assert labellings(design) == {"pcpc", "pccp"}


@pytest.mark.parametrize("seed", range(40))
def test_no_permutation_or_fold_divides_what_belongs_together(seed):
    rng = np.random.default_rng(seed)
    who = rng.integers(12, size=24)
    home, site, kind = (rng.integers(count, size=12)[who] for count in (9, 2, 2))
    groups = np.where(rng.random(12)[who] < 0.5, who % 3, rng.integers(3, size=24))
    individuals = {"subjects": np.where(kind, who, -1), "model": who}
    design = design_of(groups, **individuals, home=home, site=site, related="home", within="site")
    assert (design.kin[:, None] == design.kin).tolist() == (home[:, None] == home).tolist()

    cells = pd.DataFrame({"home": home, "group": groups})
    first = ~cells.duplicated().to_numpy()
    leader = cells.groupby(["home", "group"])["home"].transform(lambda x: x.index[0]).to_numpy()
    permuted = design.permutations.labellings[:, design.cells]
    assert (permuted == permuted[:, leader]).all()
    assert (np.sort(permuted[:, first]) == np.sort(design.groups[first])).all()
    if len(set(home[kind > 0])) > 1:
        assert design.folds.n_units == len(set(home[kind > 0]))
        assert all(not set(home[kept]) & set(np.delete(home, kept)) for kept in design.folds)


def test_a_cell_counts_once_by_its_mean_scores():
    matrix = np.random.default_rng(0).random((5, 5))
    pooled = design_of("aaabb", model="xxxyz").pooled(matrix)
    assert pooled[0, 1:] == pytest.approx(matrix[:3, 3:].mean(axis=0))
    assert pooled[1, 2] == matrix[3, 4]


def test_whole_networks_are_left_out():
    design = design_of("aaaabbbb", model="wwxxyyzz")
    assert design.folds.unit == "models"
    assert sorted(np.delete(np.arange(8), kept).tolist() for kept in design.folds) == [
        [i, i + 1] for i in (0, 2, 4, 6)
    ]
    assert "w (2 members), x (2 members)" in next(design.notes())


def test_a_copy_ties_its_two_individuals():
    table = design_of("ababab", "ssttuu").table
    design = Design.of(table, copies=[Copy(0, 4, whole=True)])
    assert design.kin.tolist() == [0, 0, 1, 1, 0, 0]
    assert "copies or near copies: 0 and 4" in list(design.notes())[-1]


@pytest.mark.parametrize(
    ("columns", "whole", "refused"),
    [
        ({}, True, True),
        ({"subjects": "ssttuu"}, True, True),
        ({"subjects": "ssttuu"}, False, False),
        ({"model": "ssttuu"}, True, False),
        ({"base": "xx    ", "related": "base"}, True, False),
    ],
)
def test_a_copy_in_another_group_needs_a_reason(columns, whole, refused):
    known = design_of("ababab", **columns)
    design = Design.of(known.table, related=known.related, copies=[Copy(0, 1, whole)])
    if refused:
        with pytest.raises(InputError, match=r"same responses: 0 \(a\) and 1 \(b\)"):
            design.validate()
    else:
        design.validate()
        assert design.kin[0] == design.kin[1]


def named(names, **columns):
    return Design.of(pd.DataFrame({"group": "a", "subject": ""} | columns, index=names))


@pytest.mark.parametrize(
    "design",
    [
        *(
            named(["a", "b"], **{c: [1, 2]})
            for c in (
                "layer",
                "Step",
                "epochs",
                "checkpoint",
                "LayerName",
                "layerIdx",
                "depth",
                "stage",
            )
        ),
        named(["a", "b"], global_step=[1, 2], model=""),
        named(["a", "b", "c"], layer=["", "x", "y"], subject=["s", "", ""]),
        named(["vit@blocks.3", "vit@final"]),
        named(list("abcd"), file=list("xxyy"), key=["early", "late"] * 2),
        *(
            named([f"net0{part}1", f"net0{part}2"])
            for part in ("_block", "_L", ".layers.", "-conv")
        ),
        named(["resnet_layer1", "resnet_layer2"]),
        named(["run1-step100", "run2-step100", "run2-step200"]),
    ],
)
def test_parts_of_networks_with_no_individual_are_asked_about(design):
    with pytest.raises(InputError, match="column 'model'"):
        design.validate()


@pytest.mark.parametrize(
    "design",
    [
        named(["a", "b"], layer=[1, 2], model=["x", "y"]),
        named(["a", "b"], layer=[1, 2], subject=["s", "s"]),
        named(["a", "b"], layer="final", n_layers=[18, 50], best_epoch=[90, 300], player=[1, 2]),
        named(["model1", "model2"], file="models.npz", key=["x", "y"]),
        named(["resnet18_layer4", "resnet50_layer4"]),
    ],
)
def test_other_members_are_not_asked_about(design):
    with pytest.raises(InputError, match="All members are in the group 'a'"):  # the next check
        design.validate()


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"model": "xxyy"}, "In 'a', 'b' the members all come from one model"),
        ({"subjects": "stuv", "home": "1111", "related": "home"}, "or have the same home"),
        ({"model": "xxxx", "seed": "1234"}, "trained apart each need a `model` of their own"),
        ({"home": "    ", "related": "home"}, "The column 'home' is empty"),
        ({"related": ["a", "b"]}, "name a column, and take no list"),
        ({"site": "1122", "within": "site"}, "No group labels can be exchanged within a site"),
        ({"related": "home"}, "no column 'home'. Their columns are: subject, group"),
    ],
)
def test_what_cannot_be_tested_is_refused(columns, message):
    with pytest.raises(InputError, match=message):
        design_of("aabb", **columns).validate()


def test_a_family_of_relatives_does_not_compete_with_the_region():
    table = design_of("    ", region="abab", family="1122").table
    with pytest.raises(InputError, match="--group region or --group family"):
        Design.of(table).validate()
    assert Design.of(table, group="Family").group_names == ["1", "2"]
    assert Design.of(table, related="family").group_names == ["a", "b"]
