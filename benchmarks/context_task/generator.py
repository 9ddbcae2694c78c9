"""Small French-English documents, from model-written templates, whose sentences need context.

    Marie cherche l'avocat.   Marie seeks the avocado.
    Il pleut.                 It rains.
    Son avocat est beau.      Her avocado is nice.

The *pronoun* follows only from the name in the first sentence, one to three sentences back. The
*noun* has two senses, and only the first sentence's translation shows which one is meant.
"""

import random
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from dempt_jax import Document

NAMES = {"Her": ("Marie", "Anna", "Julie", "Sophie"), "His": ("Paul", "Marc", "David", "Thomas")}
NOUNS = {"avocat": ("lawyer", "avocado"), "vol": ("flight", "theft")}
DEFINITE = {"avocat": "l'avocat", "vol": "le vol"}
VERBS = {"voit": "sees", "cherche": "seeks", "trouve": "finds", "montre": "shows"}
ADJECTIVES = {"beau": "nice", "vieux": "old", "cher": "costly", "neuf": "new"}
FILLERS = {
    "Il pleut.": "It rains.",
    "Il neige.": "It snows.",
    "La nuit tombe.": "Night falls.",
    "Le temps passe.": "Time passes.",
    "Tout va bien.": "All is well.",
    "Un chien passe.": "A dog passes.",
}


@dataclass(frozen=True)
class Story:
    """One document. Its *plot* is all of it but the `pronoun` and the `wording`."""

    #: Indexes `NAMES[pronoun]`.
    name: int
    verb: str
    noun: str
    #: For each sentence after the first: a filler, or the adjective of one that needs context.
    sequel: tuple[str, ...]
    pronoun: str = "Her"
    #: Indexes `NOUNS[noun]`.
    wording: int = 0

    @property
    def source(self) -> Document:
        first = f"{NAMES[self.pronoun][self.name]} {self.verb} {DEFINITE[self.noun]}."
        later = (x if x in FILLERS else f"Son {self.noun} est {x}." for x in self.sequel)
        return Document([first, *later])

    def target(self, consistent: bool = True) -> Document:
        """Returns the translation. Unless `consistent`, later sentences switch the noun's sense."""
        words = NOUNS[self.noun]
        first = f"{NAMES[self.pronoun][self.name]} {VERBS[self.verb]} the {words[self.wording]}."
        word = words[self.wording if consistent else 1 - self.wording]
        later = (
            FILLERS.get(x) or f"{self.pronoun} {word} is {ADJECTIVES[x]}." for x in self.sequel
        )
        return Document([first, *later])


def generate(seed: int, train: int, held_out: int) -> dict[str, list[Story]]:
    """Generates the sets `train`, `valid` and `test`.

    No document begins with the whole of a held-out document from another set.

    In a held-out document only the last sentence needs context. Its plot comes with both pronouns
    and both wordings, so a system that cannot see what decides a word gets exactly half right.
    Training documents have more such sentences, so that a short run is enough.
    """
    if held_out > 400:  # A third of them have no filler, and there are only 128 such plots.
        raise ValueError("There are too few plots to hold out so many documents.")
    rng = random.Random(seed)

    def plot(fillers: Sequence[bool], taken: Collection[Story]) -> Story:
        while True:
            sequel = tuple(
                rng.choice(list(FILLERS if f else ADJECTIVES)) for f in (*fillers, False)
            )
            story = Story(
                rng.randrange(4), rng.choice(list(VERBS)), rng.choice(list(NOUNS)), sequel
            )
            if not any(replace(story, sequel=sequel[:n]) in taken for n in (1, 2, 3)):
                return story

    test = [plot([True] * (n % 3), ()) for n in range(held_out // 4)]
    valid = [plot([True] * (n % 3), test) for n in range(held_out // 4)]
    taken = {*test, *valid}
    plots = [plot([rng.random() < 1 / 3 for _ in "ab"], taken) for _ in range(train)]
    forms = [{"pronoun": pronoun, "wording": n} for pronoun in NAMES for n in (0, 1)]
    return {
        "train": [replace(p, **rng.choice(forms)) for p in plots],
        "valid": [replace(p, **form) for p in valid for form in forms],
        "test": [replace(p, **form) for p in test for form in forms],
    }
