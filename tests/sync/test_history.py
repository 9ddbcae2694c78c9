"""Seeded histories of edits, corrections and killed runs, against a plain record of the truth."""

import itertools
import json
import os
import random
from pathlib import Path

import pytest

from tests.support.scripted import write_files

FILES = "{lang}/a.md", "{lang}/b.md", "{lang}/c.json"


class Killed(BaseException):
    """Stands for SIGKILL. From then on, every change to a file fails too."""


class History:
    """Each unit's text is new and stands once, so it says which translation the unit must have."""

    def __init__(self, seed):
        self.random, self.numbers = random.Random(seed), itertools.count()
        self.files = {path: [self.new_unit() for _ in range(3)] for path in FILES}
        #: What the outputs have had for each source text that has stood since.
        self.known = {}

    def new_unit(self):
        number = next(self.numbers)
        return f"key{number}", f"Le texte {number} est ici."

    def change_a_source(self):
        path = self.random.choice(FILES)
        units, action = self.files[path], self.random.choice(["edit", "insert", "move", "delete"])
        place = self.random.randrange(len(units))
        if action == "edit":
            units[place] = units[place][0], self.new_unit()[1]
        elif action == "insert" or len(units) == 1:
            units.insert(place, self.new_unit())
        elif action == "delete":
            del units[place]
        else:
            alike = [other for other in FILES if other[-3:] == path[-3:]]
            unit, other = units.pop(place), self.files[self.random.choice(alike)]
            other.insert(self.random.randint(0, len(other)), unit)

    def write_sources(self):
        for path, units in self.files.items():
            text = "".join(f"{text}\n\n" for _, text in units)
            content = json.dumps(dict(units), indent=1) if path.endswith("json") else text
            write_files({path.format(lang="fr"): content})

    def correct_an_output(self):
        """A person edits what is on the disk, which may be older than its source."""
        path = Path(self.random.choice(FILES).format(lang="en"))
        if path.exists():
            old = self.random.choice(texts_in(path))
            new = f"Text {old.split()[2]} corrected {next(self.numbers)}."
            path.write_text(path.read_text().replace(old, f"The {new}"))
            self.note_outputs()

    def note_outputs(self):
        for text in (text for path in Path("en").glob("[!.]*") for text in texts_in(path)):
            source = f"Le texte {text.split()[2]} est ici."
            if "corrected" in text or source not in self.known:
                self.known[source] = max(text, self.known.get(source, ""), key=_correction)


def _correction(text):
    return int(text.split()[-1][:-1]) if "corrected" in text else bool(text) - 2


def texts_in(path):
    text = path.read_text()
    return list(json.loads(text).values()) if path.suffix == ".json" else text.split("\n\n")[:-1]


def killed_run(sync, monkeypatch, steps):
    """Runs until the model or the disk has been used so many times."""

    def counted(function):
        def call(*arguments, **keys):
            nonlocal steps
            if (steps := steps - 1) < 0:
                raise Killed
            return function(*arguments, **keys)

        return call

    with monkeypatch.context() as patch:
        patch.setattr(sync, "model", counted(sync.model))
        for name in ("fsync", "replace", "unlink"):
            patch.setattr(os, name, counted(getattr(os, name)))
        try:
            sync()
        except Killed:
            sync.forget_requests()


@pytest.mark.parametrize("seed", range(8))
def test_no_correction_is_lost_and_nothing_is_translated_twice(sync, monkeypatch, seed):
    history = History(seed)
    sync.project(*FILES)
    for _ in range(25):
        for _ in range(history.random.randrange(4)):
            history.change_a_source()
        history.write_sources()
        if is_killed := history.random.random() < 0.5:
            killed_run(sync, monkeypatch, history.random.randrange(14))
        else:
            assert sync()[0] == 0
        assert not history.known.keys() & {*sync.sources()}
        history.note_outputs()
        for path, units in () if is_killed else history.files.items():
            expected = [history.known[text] for _, text in units]
            assert texts_in(Path(path.format(lang="en"))) == expected
        assert is_killed or sync("--check")[0] == 0
        for _ in range(history.random.randrange(3)):
            history.correct_an_output()
