import pytest
import torch

from repweave import InputError
from repweave.extraction.network import Layout, pooled

TOKENS = torch.tensor([[[100.0], [1.0], [3.0]]])


@pytest.mark.parametrize(
    ("prefix", "pool", "expected"), [(1, "mean", 2), (0, "mean", 104 / 3), (1, "cls", 100)]
)
def test_the_model_says_how_many_prefix_tokens_it_has(prefix, pool, expected):
    assert pooled(TOKENS, pool, Layout(prefix))[0].item() == pytest.approx(expected)


def test_unstated_prefix_tokens_are_those_beyond_a_square_grid_or_an_error():
    tokens = torch.tensor([100.0, 50, 1, 2, 3, 6]).view(1, 6, 1)
    assert pooled(tokens, "mean", Layout(square=True))[0].item() == 3
    with pytest.raises(InputError, match="prefix_tokens"):
        pooled(tokens, "mean", Layout())


def test_no_patch_is_dropped_before_the_class_token_exists():
    patches = torch.tensor([1.0, 2, 3, 6]).view(1, 4, 1)
    assert pooled(patches, "mean", Layout(1, square=True))[0].item() == 3


@pytest.mark.parametrize("layout", [Layout(channels_last=True), Layout(square=True)])
def test_a_channels_last_map_gives_a_feature_per_channel(layout):
    values, _ = pooled(torch.arange(12.0).view(1, 2, 2, 3), "mean", layout)
    assert values.tolist() == [[4.5, 5.5, 6.5]]


def test_an_oblong_map_is_not_mistaken_for_channels_last():
    assert pooled(torch.ones(1, 2, 2, 3), "mean", Layout())[0].shape == (1, 2)


def test_without_a_class_token_the_mean_is_taken_and_said_so():
    assert pooled(torch.ones(1, 3, 2, 2), "cls", Layout())[1] == "mean over space"
    assert pooled(TOKENS, "cls", Layout(0))[1] == "mean over 3 patch tokens"
