"""The `open_ner` head: a score for B and I of each word and each label in the prompt."""

from collections.abc import Callable, Mapping
from typing import Any


def compute_open_tag_scores(
    head: Mapping[str, Any], words: Any, labels: Any, linear: Callable[[Any, Any], Any]
) -> Any:
    """Match the vectors `words` and `labels` with the weights `head`: (words, B and I, labels).

    The score of O is 0. The arrays are NumPy's or torch's, and `linear(a, b)` is `a @ b.T`.
    """
    keys = linear(labels, head["label"]) + head["label_bias"]
    keys = keys - keys.mean(axis=1, keepdims=True)
    keys = keys / ((keys * keys).sum(axis=1, keepdims=True) + 1e-3) ** 0.5
    queries = linear(words, head["word"]) + head["word_bias"]
    matches = linear(queries.reshape(2 * len(words), -1), keys).reshape(len(words), 2, -1)
    return matches + (linear(words, head["tag"]) + head["tag_bias"])[:, :, None]
