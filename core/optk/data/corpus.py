"""The text of a run: which files, and which part of them is held out."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from optk.data.builtin_text import builtin_text
from optk.data.cache import cached
from optk.data.documents import TEXT_KINDS, Passage, read_passages
from optk.data.files import digest, find_files, kind_of
from optk.data.splits import sort_by_split
from optk.data.spool import grouped, mapped, spooled
from optk.errors import InputError
from optk.events import Job, Note, Progress
from optk.recipe.schema import DataSettings
from optk.storage import read_json, write_json

_MOST_HELD_OUT = 1_000_000  # characters; more would slow evaluation and sharpen little
_DISTINCTIVE = 50  # characters; a shorter paragraph may recur by chance
_SEARCHING = "Looking for dev text in the training text"
_SPACE = re.compile(r"\s")


@dataclass(frozen=True)
class Text:
    """The characters `start` to `end` of these files' passages."""

    files: dict[str, Path]  # by hash of their contents
    settings: DataSettings
    start: int
    end: int
    left_out: Path | None = None  # a file of where the passages start that repeat held-out ones

    def __len__(self) -> int:
        return self.end - self.start

    def fingerprint(self) -> object:
        return [
            _fingerprint(self.files, self.settings),
            self.start,
            self.end,
            self.left_out.parent.name if self.left_out else [],
        ]

    def passages(self) -> Iterator[Passage]:
        """A word that lies across `start` or `end` belongs to the text before it."""
        opening = True
        repeats = map(int, mapped(self.left_out, np.int64) if self.left_out else ())
        repeat = next(repeats, None)
        for position, (text, opens, record) in self.whole_passages():
            start, end = (_word_end(text, at - position) for at in (self.start, self.end))
            part = text[start:end].strip()
            if position == repeat:
                part, repeat = "", next(repeats, None)
            if part:
                yield Passage(part, opens or opening, record)
            opening = not part  # what follows a gap does not continue what came before it

    def whole_passages(self) -> Iterator[tuple[int, Passage]]:
        """Each passage that lies at least partly in this text, and where it starts."""
        position = 0
        for path in self.files.values() if len(self) else ():
            for passage in read_passages(path, self.settings):
                if position >= self.end:
                    return
                if position + len(passage.text) > self.start:
                    yield position, passage
                position += len(passage.text)


def read_corpus(settings: DataSettings) -> Job[tuple[Text, Text]]:
    """The text to train on and the text to score on."""
    files = yield from _find(settings.train)
    dev_files = (yield from _find(settings.dev)) if settings.dev else {}
    groups = sort_by_split(list(files.values()))
    named_outright = all(Path(name).is_file() for name in settings.train)
    if groups["train"] and not groups[None] and not named_outright:
        dev_files = dev_files or _only(files, groups["dev"])
        files = _only(files, groups["train"])
        if others := [*groups["dev"], *groups["test"]]:
            yield Note(
                f"By their names, {len(others)} file(s) such as {others[0]} are not for training."
            )
    if not dev_files:
        whole = yield from _survey(files, settings)
        cut = len(whole) - min(int(settings.holdout * len(whole)), _MOST_HELD_OUT)
        if cut < len(whole):
            yield Note(f"The last {1 - cut / len(whole):.1%} of the text is held out for scoring.")
        train, dev = replace(whole, end=cut), replace(whole, start=cut)
    else:
        rest = {key: path for key, path in files.items() if key not in dev_files}
        if rest and len(rest) < len(files):
            yield Note(
                f"Left {len(files) - len(rest)} file(s) out of training: they are dev files."
            )
        train = yield from _survey(rest or files, settings)
        dev = yield from _survey(dev_files, settings)
        if not rest:
            yield Note("The dev text is the training text, so its scores show only memorising.")
            return train, dev
    return (yield from _without_repeats(train, dev)), dev


def _only(files: dict[str, Path], paths: list[Path]) -> dict[str, Path]:
    wanted = set(paths)
    return {key: path for key, path in files.items() if path in wanted}


def _without_repeats(train: Text, dev: Text) -> Job[Text]:
    """Corpora hold the same record twice, and one copy may be held out."""

    def search(folder: Path) -> Job[None]:
        yield Progress(_SEARCHING)
        hashes = (hash(text) for _, (text, *_) in dev.whole_passages() if len(text) >= _DISTINCTIVE)
        scored = spooled(grouped(hashes, np.int64), np.int64)
        scored.sort()
        whole = (
            (position, hash(text))
            for position, (text, *_) in (train.whole_passages() if len(scored) else ())
            if position + len(text) <= train.end
        )
        with (folder / "positions").open("wb") as file:
            for part in grouped(whole, (np.int64, 2)):
                positions, own = part.T
                nearest = scored.take(scored.searchsorted(own), mode="clip")
                file.write(positions[nearest == own].tobytes())
                yield Progress(_SEARCHING, int(positions[-1]), len(train))
        yield Progress(_SEARCHING, 1, 1)

    if not len(dev):
        return train
    folder = yield from cached("repeated", [train.fingerprint(), dev.fingerprint()], search)
    if repeats := len(mapped(folder / "positions", np.int64)):
        yield Note(f"Left {repeats:,} paragraph(s) out of training: the dev text repeats them.")
        return replace(train, left_out=folder / "positions")
    return train


def read_text(names: Sequence[str], settings: DataSettings) -> Job[Text]:
    """All of these files' text."""
    return (yield from _survey((yield from _find(names)), settings))


def _find(names: Sequence[str]) -> Job[dict[str, Path]]:
    if not names:
        yield Note("No data was given: using the English reference text that ships in Python.")
        folder = yield from builtin_text()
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
