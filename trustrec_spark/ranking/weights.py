"""The ranker's weights. A candidate's score is

    Σ  feature · (weight + on_length · the user's length + on_rarity · the item's rarity)

so that a term can count more for a short history, or for a rare item.
"""

import numpy as np

from trustrec_spark.signals import SIGNALS

# Each has weights of its own. The last is for users with a history whose lists may repeat it.
WITH_HISTORY, NEWCOMER, REPEATING = range(3)
Weights = dict[str, np.ndarray]  # by term: segments × (weight, on_length, on_rarity)


def with_defaults(learned: Weights) -> Weights:
    """For every term of every signal."""
    weights = {}
    for term in (term for signal in SIGNALS for term in signal.terms):
        weights[term.name] = np.zeros((3, 3), np.float32)
        weights[term.name][:, 0] = *term.default, term.default[0]
    return weights | learned


def length_context(lengths: np.ndarray) -> np.ndarray:
    """Zero for a history of 19 items, and for newcomers."""
    return ((np.log1p(lengths) - 3) / 4 * (lengths > 0)).astype(np.float32)


def rarity_context(counts: np.ndarray) -> np.ndarray:
    """Zero for an item with a twelfth of the users of the most popular one. It stays below 1."""
    return np.minimum((np.log1p(counts.max()) - np.log1p(counts) - 2.5) / 4, 1).astype(np.float32)
