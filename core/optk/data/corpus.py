"""The text of a run: which files, and which part of them is held out."""

import json
import re
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from optk.data.cache import cached
from optk.data.documents import TEXT_KINDS, Passage, read_passages
from optk.data.files import digest, find_files, kind_of
from optk.errors import InputError
from optk.events import Job, Note, Progress
from optk.recipe.schema import DataSettings
from optk.storage import read_json, write_json

_MOST_HELD_OUT = 1_000_000  # characters; more would slow evaluation and sharpen little
_SPACE = re.compile(r"\s")


@dataclass(frozen=True)
class Text:
    """The characters `start` to `end` of these files' passages."""

    files: dict[str, Path]  # by hash of their contents
    settings: DataSettings
    start: int
    end: int

    def __len__(self) -> int:
        return self.end - self.start

    def fingerprint(self) -> object:
        return [_fingerprint(self.files, self.settings), self.start, self.end]

    def passages(self) -> Iterator[Passage]:
        """A word that lies across `start` or `end` belongs to the text before it."""
        position, first = 0, True
        for path in self.files.values():
            for text, opens in read_passages(path, self.settings):
                if position >= self.end:
                    return
                start, end = (_word_end(text, at - position) for at in (self.start, self.end))
                if part := text[start:end].strip():
                    yield Passage(part, opens or first)
                    first = False
                position += len(text)


def read_corpus(settings: DataSettings) -> Job[tuple[Text, Text]]:
    """The text to train on and the text to score on, which share nothing."""
    train = yield from _find(settings.train)
    if not settings.dev:
        whole = yield from _survey(train, settings)
        cut = len(whole) - min(int(settings.holdout * len(whole)), _MOST_HELD_OUT)
        if cut < len(whole):
            yield Note(f"The last {1 - cut / len(whole):.1%} of the text is held out for scoring.")
        return Text(train, settings, 0, cut), Text(train, settings, cut, len(whole))
    dev = yield from _find(settings.dev)
    rest = {key: path for key, path in train.items() if key not in dev}
    if not rest:
        yield Note("The dev text is the training text, so its scores show only what was memorised.")
    elif len(rest) < len(train):
        yield Note(f"Left {len(train) - len(rest)} file(s) out of training: they are dev files.")
    return (yield from _survey(rest or train, settings)), (yield from _survey(dev, settings))


def read_text(names: Sequence[str], settings: DataSettings) -> Job[Text]:
    """All of these files' text."""
    return (yield from _survey((yield from _find(names)), settings))


def _find(names: Sequence[str]) -> Job[dict[str, Path]]:
    if not names:
        yield Note("No data was given: using the English reference text that ships in Python.")
        folder = yield from cached("python-text", sys.version, _write_python_text)
        names = [str(folder)]
    paths, passed = find_files(names, TEXT_KINDS)
    if passed:
        yield Note(
            f"Passed over {len(passed)} file(s) of other kinds, such as {passed[0]}. "
            "Name them, or a glob of them, to read them as text."
        )
    files: dict[str, Path] = {}
    for done, path in enumerate(paths):
        yield Progress("Checking files", done, len(paths))
        files.setdefault(digest(path), path)
    yield Progress("Checking files", len(paths), len(paths))
    if len(files) < len(paths):
        yield Note(f"Left out {len(paths) - len(files)} file(s) that are copies of others.")
    return files


def _survey(files: dict[str, Path], settings: DataSettings) -> Job[Text]:
    """One quick pass, which measures the text and meets any fault in it before long work."""

    def measure(folder: Path) -> Job[None]:
        characters = 0
        for done, path in enumerate(files.values()):
            for number, passage in enumerate(read_passages(path, settings)):
                characters += len(passage.text)
                if number % 10_000 == 0:
                    yield Progress("Reading text", done, len(files))
        yield Progress("Reading text", len(files), len(files))
        if not characters:
            raise InputError(f"{', '.join(map(str, list(files.values())[:3]))} holds no text.")
        write_json(folder / "survey.json", {"characters": characters})

    folder = yield from cached("survey", _fingerprint(files, settings), measure)
    return Text(files, settings, 0, read_json(folder / "survey.json")["characters"])


def _fingerprint(files: dict[str, Path], settings: DataSettings) -> object:
    contents = [(key, kind_of(path)) for key, path in files.items()]
    return [contents, settings.document, settings.text_column, settings.encoding]


def _word_end(text: str, position: int) -> int:
    if not 0 < position < len(text):
        return max(position, 0)
    space = _SPACE.search(text, position, position + 100)
    return space.start() if space else len(text) if len(text) - position < 100 else position


def _write_python_text(folder: Path) -> Job[None]:
    """Its topics repeat each other at length, which would leak into the held-out part."""
    from pydoc_data.topics import topics

    yield from ()
    seen = set()
    with (folder / "python.jsonl").open("w", encoding="utf-8") as file:
        for topic in topics.values():
            fresh = []
            for paragraph in re.sub(r"(?m)^\W{4,}?$", "", topic).split("\n\n"):
                if (words := " ".join(paragraph.split())) not in seen:
                    seen.add(words)
                    fresh.append(words)
            file.write(json.dumps({"text": "\n\n".join(fresh)}) + "\n")
