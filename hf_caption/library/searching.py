"""Find photos by a sentence or by another photo."""

import functools
import logging
import os
from collections.abc import Iterable, Sequence
from contextlib import closing
from typing import Any

import numpy as np
from tqdm import tqdm

from ..core.errors import InputError
from ..files import PathLike
from ..hub.bundled import model_source
from ..hub.folders import read_settings
from ..inference.batching import Row, as_many
from ..inference.captioner import Captioner
from ..inference.index import Entry, Index, file_stamp, packed, plain_words, unpacked
from ..inference.inputs.listing import Locator, is_missing, list_images
from ..inference.inputs.shards import Shards
from ..inference.text_tower import TextTower, clean_text

logger = logging.getLogger(__name__)

# Cosines, chosen on validation photos with SigLIP 2. Some photos are near to every text, nonsense too. So a photo fits
# a sentence if it is nearer to it than to the empty text, by a margin.
MARGIN = 0.025
LIKENESS = 0.65  # a photo fits another from here on
_WRITING_BONUS = 0.05  # for a picture in which the sentence's words are written
_LONG_WORD = 5  # letters: such a word is found inside others too, as spaces get lost in reading


def search(
    query: str | None = None,
    paths: PathLike | Iterable[PathLike] = (),
    *,
    like: Any = None,
    top: int = 10,
    nearest: bool = False,
    **options: Any,
) -> list[Row]:
    """Rows `{"image", "score"}`, the best first, of the images that fit. Those that the index lacks are embedded first.

    Args:
        query: A sentence or a word, in any language that the text tower knows.
        paths: Files, folders to search, globs or WebDataset shards.
        like: A photo in the place of `query`: a path, URL, bytes, array or PIL image.
        top: The most rows to give.
        nearest: Give the nearest images even if they do not fit.
        options: `model`, `backend`, `device` and `batch_size`, as for `Captioner`.
    """
    return Searcher(paths, **options).search(query, like=like, top=top, nearest=nearest)


class Searcher:
    """For many searches of the same images: it checks the files at the first search, and then only on `update`.

    The arguments are those of `search`.
    """

    def __init__(
        self,
        paths: PathLike | Iterable[PathLike],
        *,
        model: PathLike | None = None,
        backend: str = "auto",
        device: str | None = None,
        batch_size: int = 8,
    ) -> None:
        self._paths = [os.fspath(path) for path in as_many(paths)]
        if not self._paths:
            raise InputError("Name the folder to search, after the sentence.")
        if missing := [path for path in self._paths if is_missing(path)]:
            raise InputError(f"Cannot find {missing[0]}: check the path, and put a sentence in quotes.")
        self._folder = model_source(model)
        self._options: dict[str, Any] = {"backend": backend, "device": device, "batch_size": batch_size}
        self._config = read_settings(self._folder / "config.json")
        self._images: _Images | None = None

    def search(self, query: str | None = None, *, like: Any = None, top: int = 10, nearest: bool = False) -> list[Row]:
        if (query is None) == (like is None):
            raise InputError("Search either by a sentence or, with --like, by a photo.")
        if type(top) is not int or top < 1:
            raise InputError(f"top must be a whole number, 1 or more, not {top!r}.")
        if query is not None and not (query := clean_text(query)):
            raise InputError("The sentence is empty: say what to look for.")
        # First, so that a mistake shows before a long run of indexing.
        [target] = self._captioner.embed([like]) if query is None else self._text_tower.embed(query)
        if self._images is None:
            self.update()
        images = self._images
        assert images is not None
        scores = images.embeddings @ target
        if query is None:
            fits = scores >= LIKENESS
        else:
            if images.baseline is None:
                images.baseline = images.embeddings @ self._text_tower.embed("")[0]
            fits = scores >= images.baseline + MARGIN
            written = images.with_words(query)
            fits[written] = True
            scores[written] += _WRITING_BONUS
        places = np.flatnonzero(images.is_embedded if nearest else images.is_embedded & fits)
        best = places[np.argsort(-scores[places])[:top]]
        return [{"image": images.names[place], "score": round(100 * float(scores[place]), 2)} for place in best]

    def update(self) -> None:
        """Embed the images that are new or changed, and forget those that are gone."""
        shards = Shards()
        images = _Images(list(shards.expand(list_images(self._paths))), self._config["feature_size"])
        with closing(Index(self._folder)) as index:
            for entries in index.read(images.addresses):
                images.add(entries)
            for folder in filter(os.path.isdir, self._paths):
                index.forget_gone(folder, images.addresses)
            errors = shards.errors + self._embed_new(images, shards, index)
        if not images.is_embedded.any():
            raise InputError(errors[0]["error"])
        if errors:
            logger.warning(f"Left out {len(errors):,} files, such as this one. {errors[0]['error']}")
        self._images = images

    def _embed_new(self, images: "_Images", shards: Shards, index: Index) -> list[Row]:
        """The error rows. They are not stored, so the next run tries those images again."""
        places = {images.names[place]: place for place in np.flatnonzero(~images.is_embedded)}
        if not places:
            return []
        errors: list[Row] = []
        entries: list[Entry] = []

        def note(row: Row, embedding: np.ndarray) -> None:
            place = places[row["image"]]
            entries.append(Entry(images.addresses[place], images.stamps[place], packed(embedding)))

        with tqdm(total=len(places), desc="Indexing", unit="image", delay=1, disable=None) as bar:
            for rows in self._captioner.embed_batches(shards.read(places), note):
                index.write(entries)
                images.add(entries)
                for stored in index.read([entry.address for entry in entries]):  # with any writing that was kept
                    images.add(stored)
                entries.clear()
                errors += [row for row in rows if "error" in row]
                bar.update(len(rows))
        return errors

    @functools.cached_property
    def _captioner(self) -> Captioner:
        return Captioner(self._folder, **self._options)

    @functools.cached_property
    def _text_tower(self) -> TextTower:
        return TextTower(self._config.get("backbone_name"), self._config.get("backbone_revision"))


class _Images:
    """The images that are searched, in memory. Each has one place in all the lists and arrays."""

    def __init__(self, names: list[str], width: int) -> None:
        self.names = names
        self.addresses = list(map(os.fsencode, map(Locator(), names)))
        self.stamps = list(map(file_stamp, self.addresses))
        self.embeddings = np.zeros((len(names), width), np.float32)
        self.is_embedded = np.zeros(len(names), bool)
        self.baseline: np.ndarray | None = None  # each image's cosine with the empty text
        self._places = {address: place for place, address in enumerate(self.addresses)}
        self._words: dict[int, str] = {}

    def add(self, entries: Sequence[Entry]) -> None:
        """Take the entries that were made from the files as they are now."""
        fresh = [entry for entry in entries if entry.stamp == self.stamps[self._places[entry.address]]]
        places = [self._places[entry.address] for entry in fresh]
        self.embeddings[places] = unpacked((entry.embedding for entry in fresh), self.embeddings.shape[1])
        self.is_embedded[places] = True
        self._words.update((place, entry.words) for place, entry in zip(places, fresh, strict=True) if entry.words)

    def with_words(self, query: str) -> list[int]:
        """The places of the pictures in which every word of the query is written."""
        terms = [term for word in query.split() if (term := plain_words(word).strip())]
        places = list(self._words) if terms else []
        for term in terms:
            wanted = term if len(term) >= _LONG_WORD and term.isalpha() else f" {term} "
            places = [place for place in places if wanted in self._words[place]]
        return places
