import numpy as np
import pytest
from scipy.spatial.distance import squareform
from sklearn.cluster import AgglomerativeClustering
from sklearn.decomposition import PCA
from sklearn.metrics import adjusted_rand_score

from repweave.stats.structure import adjusted_rand, cluster, principal_map


@pytest.fixture
def matrix():
    return squareform(np.random.default_rng(0).random(190)) + np.eye(20)


def test_merge_heights_are_mean_distances_below_the_largest_similarity():
    tree = cluster(7 - squareform([1.0, 4.0, 5.0]), 2)
    assert tree.linkage[:, 2] + 1 == pytest.approx([1, 4.5])
    assert tree.clusters[0] == tree.clusters[1] != tree.clusters[2]
    assert tree.cophenetic == pytest.approx(np.corrcoef([1, 4, 5], [1, 4.5, 4.5])[0, 1])


@pytest.mark.parametrize("ordered", [True, False])
def test_clusters_equal_scikit_learns_and_are_numbered_along_the_leaves(matrix, ordered):
    tree = cluster(matrix, 5, ordered=ordered)
    peer = AgglomerativeClustering(5, metric="precomputed", linkage="average").fit(1 - matrix)
    assert adjusted_rand_score(tree.clusters, peer.labels_) == 1
    assert tree.clusters[tree.leaf_order].tolist() == sorted(tree.clusters)
    assert tree.clusters.min() == 1


def test_leaves_of_a_chain_are_in_its_order():
    places = np.random.default_rng(0).random(15)
    along = places[cluster(-np.abs(places[:, None] - places), 3).leaf_order]
    assert along.tolist() in (sorted(places), sorted(places, reverse=True))


@pytest.mark.parametrize(("first", "second"), [(1, 1), (1, 3), (2, 2), (4, 7)])
def test_adjusted_rand_equals_scikit_learns(first, second):
    a, b = np.random.default_rng(0).integers([first, second], size=(30, 2)).T
    assert adjusted_rand(a, b) == pytest.approx(adjusted_rand_score(a, b))


@pytest.mark.parametrize("fused", [True, False])
def test_map_equals_scikit_learns_pca(matrix, fused):
    subjects, eye = np.arange(20) // 5, np.eye(20)
    if fused:
        rows = matrix - eye + np.diag((matrix - eye).max(axis=1))
    else:
        apart = subjects[:, None] != subjects
        means = (matrix * apart).sum(axis=1) / 15
        rows = np.where(apart | (eye > 0), matrix, np.add.outer(means, means) - means.mean())
    peer = PCA(2).fit(rows)

    positions, explained = principal_map(matrix, subjects, network=fused)

    assert np.abs(positions) == pytest.approx(np.abs(peer.transform(rows)))
    assert explained == pytest.approx(peer.explained_variance_ratio_)


def test_high_scores_do_not_give_the_map_to_the_subjects():
    subjects, groups = np.divmod(np.arange(20), 5)
    scores = 0.8 + 0.1 * (groups[:, None] == groups) + 0.1 * (subjects[:, None] == subjects)
    positions = principal_map(scores, subjects, network=False)[0]
    assert positions == pytest.approx(np.tile(positions[:5], (4, 1)))


def test_identical_members_share_one_cluster_and_one_place():
    assert set(cluster(np.ones((5, 5)), 2).clusters) == {1}
    assert not np.any(principal_map(np.ones((5, 5)), np.arange(5), network=True)[0])
