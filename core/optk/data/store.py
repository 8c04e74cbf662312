"""A text's tokens on disk, mapped into memory, and the windows that they are cut into."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np

from optk.batch import Integers
from optk.data.cache import cached
from optk.data.corpus import Text
from optk.data.documents import split_sentences
from optk.data.tokenizer import Tokenizer
from optk.events import Job, Progress

_GROUP_CHARACTERS = 500_000  # handed to the tokenizer's threads at once


@dataclass(frozen=True)
class TokenStore:
    tokens: Integers
    documents: Integers  # where each starts, and then the end
    sentences: Integers  # the same for sentences, or for passages if sentences were not asked for
    counts: Integers  # of each token id


def tokenize(text: Text, tokenizer: Tokenizer, by_sentence: bool) -> Job[TokenStore]:
    dtype = np.uint16 if tokenizer.size <= 2**16 else np.uint32

    def build(folder: Path) -> Job[None]:
        counts = np.zeros(tokenizer.size, np.int64)
        written = characters = 0
        with (
            (folder / "tokens").open("wb") as tokens,
            (folder / "documents").open("wb") as documents,
            (folder / "sentences").open("wb") as sentences,
        ):
            for units, opens in _groups(text, by_sentence):
                yield Progress("Tokenizing", min(characters, len(text) - 1), len(text))
                encoded = tokenizer.encode(units)
                ids = np.fromiter(chain.from_iterable(encoded), dtype)
                lengths = np.array([len(unit) for unit in encoded], np.int64)
                starts = written + np.cumsum(lengths) - lengths
                tokens.write(ids.tobytes())
                documents.write(starts[opens].tobytes())
                sentences.write(starts[lengths > 0].tobytes())
                counts += np.bincount(ids, minlength=tokenizer.size)
                written += len(ids)
                characters += sum(map(len, units))
            documents.write(np.int64(written).tobytes())
            sentences.write(np.int64(written).tobytes())
        (folder / "counts").write_bytes(counts.tobytes())
        yield Progress("Tokenizing", len(text), len(text))

    inputs = [text.fingerprint(), tokenizer.definition, by_sentence]
    folder = yield from cached("tokens", inputs, build)
    offsets = (_mapped(folder / name, np.int64) for name in ("documents", "sentences", "counts"))
    return TokenStore(_mapped(folder / "tokens", dtype), *offsets)


def _groups(text: Text, by_sentence: bool) -> Iterator[tuple[list[str], list[int]]]:
    """Lists of sentences or passages, each with the places of those that open a document."""
    units: list[str] = []
    opens: list[int] = []
    size = 0
    for passage in text.passages():
        if passage.opens_document:
            opens.append(len(units))
        units += split_sentences(passage.text) if by_sentence else [passage.text]
        size += len(passage.text)
        if size >= _GROUP_CHARACTERS:
            yield units, opens
            units, opens, size = [], [], 0
    if units:
        yield units, opens


def _mapped(path: Path, dtype: type[np.integer]) -> Integers:
    if path.stat().st_size == 0:  # which cannot be mapped
        return np.zeros(0, dtype)
    return np.asarray(np.memmap(path, dtype, mode="r"))


def even_windows(store: TokenStore, size: int, overlap: int = 0) -> Integers:
    """[windows, 2]: the start and end of each run of up to `size + overlap` tokens."""
    starts, ends = store.documents[:-1], store.documents[1:]
    each = np.maximum(-((starts + overlap - ends) // size), 0)
    document = np.repeat(np.arange(len(each)), each)
    first = starts[document] + (np.arange(each.sum()) - (np.cumsum(each) - each)[document]) * size
    return np.stack([first, np.minimum(first + size + overlap, ends[document])], axis=1)


def sentence_windows(store: TokenStore, size: int) -> Integers:
    """[windows, 2]: runs of whole sentences of up to `size` tokens. Longer sentences are cut."""

    def edges() -> Iterator[int]:
        for start, stop in zip(store.documents[:-1], store.documents[1:], strict=True):
            while start < stop:
                limit = min(start + size, stop)
                end = store.sentences[store.sentences.searchsorted(limit, "right") - 1]
                end = end if end > start else limit
                yield from (start, end)
                start = end

    return np.fromiter(edges(), np.int64).reshape(-1, 2)
