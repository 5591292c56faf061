import numpy as np
import pyarrow as pa
import pytest

from trustrec_spark.data.catalog import Catalog


def vectors(**features):
    size = len(next(iter(features.values())))
    listed = pa.table({"item": np.arange(size), **features})
    tags = Catalog.of(pa.array([size]), listed).tags  # the last item is not listed
    return tags.to_scipy(tags.columns.max(initial=-1) + 1).toarray()


def test_vectors_are_tf_idf_of_shared_tags_categories_and_words():
    found = vectors(
        tags=[
            ["Jazz", " jazz ", "live"],
            ["JAZZ", None, ""],
            None,
            ["live", "only mine"],
            ["jazz"],
        ],
        Category=[7, 7, None, 8, None],
        name=["Été: live", None, "", "x", "été"],
    )
    # jazz, live, category 7, the word été. A word and a tag are different things.
    marks = np.array([[1, 1, 1, 1], [1, 0, 1, 0], [0] * 4, [0, 1, 0, 0], [1, 0, 0, 1], [0] * 4])
    expected = marks * np.log((4 + 1) / marks.sum(axis=0))
    expected /= np.maximum(np.linalg.norm(expected, axis=1, keepdims=True), 1e-9)
    np.testing.assert_allclose(found, expected, atol=1e-6)


@pytest.mark.parametrize(
    "features",
    [
        {"price": [1, 1]},
        {"tags": [["a"], ["b"]]},
        {"tags": [None, None], "name": [None, None], "category": [None, None]},
        {"tags": pa.array([[], None], pa.list_(pa.string()))},
    ],
)
def test_without_shared_tags_there_are_no_vectors(features):
    assert vectors(**features).shape == (3, 0)
