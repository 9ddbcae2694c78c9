"""The cues: fixed tokens that a model sees around the context, the source and the target."""

from dataclasses import dataclass

from dempt_jax.text.tokenizer import Tokens


@dataclass(frozen=True)
class Framing:
    """Token ids that surround the text. An empty context gets no cue."""

    target_start: int
    target_end: int
    context_before: tuple[int, ...] = ()
    source_before: tuple[int, ...] = ()
    source_after: tuple[int, ...] = ()
    #: Closes each sentence but the last, where several are translated together.
    separator: int | None = None
    #: Opens each sentence after a separator.
    reopen: tuple[int, ...] = ()
    #: Fixed labels, such as a language tag: after the start token, and after the end token.
    target_before: tuple[int, ...] = ()
    target_after: tuple[int, ...] = ()
    #: The token that the search emits for the separator, if that is also the end token.
    stand_in: int | None = None
    #: Replaces a dropped word in training.
    mask: int | None = None

    @property
    def written_separator(self) -> int | None:
        """The token that the search emits between two sentences."""
        return self.separator if self.stand_in is None else self.stand_in

    def labels(self, target: Tokens) -> Tokens:
        """Returns the labels for a target sentence, including its end token."""
        return (*self.target_before, *target, self.target_end, *self.target_after)

    def source(self, sentence: Tokens) -> Tokens:
        """Returns a source sentence between its cues."""
        return self.source_before + sentence + self.source_after

    def pair(self, source: Tokens, target: Tokens) -> Tokens:
        """Frames a sentence and its translation, for a few-shot prompt or as target context."""
        return (*self.source(source), self.target_start, *target)
