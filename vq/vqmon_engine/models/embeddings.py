"""Sentence embeddings."""

import functools
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from vqmon_engine.models.loading import TextModel

DEFAULT_EMBEDDER = "Xenova/all-MiniLM-L6-v2"

Embedder = Callable[[Sequence[str]], NDArray[np.float32]]


@functools.lru_cache(maxsize=2)
def load_embedder(name_or_folder: str | Path = DEFAULT_EMBEDDER) -> Embedder:
    """A function from texts to unit vectors, a row for each. Raises VqmonError with the cause."""
    model = TextModel(name_or_folder)
    width = next(model.run([""])).shape[-1]

    def embed(texts: Sequence[str]) -> NDArray[np.float32]:
        distinct = {text: row for row, text in enumerate(dict.fromkeys(texts))}
        vectors = np.empty((len(distinct), width), dtype=np.float32)
        for row, output in enumerate(model.run(list(distinct))):
            vectors[row] = output.mean(axis=0) if output.ndim == 2 else output
        vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
        return vectors[[distinct[text] for text in texts]]

    return embed
