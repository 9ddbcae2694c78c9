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
    #: Labels that are always the same: after the start, and after the end.
    target_before: tuple[int, ...] = ()
    target_after: tuple[int, ...] = ()
    #: What a search writes for a separator that is also the end token.
    stand_in: int | None = None
    #: Replaces a dropped word in training.
    mask: int | None = None

    @property
    def written_separator(self) -> int | None:
        return self.separator if self.stand_in is None else self.stand_in

    def labels(self, target: Tokens) -> Tokens:
        return (*self.target_before, *target, self.target_end, *self.target_after)

    def source(self, sentence: Tokens) -> Tokens:
        return self.source_before + sentence + self.source_after

    def pair(self, source: Tokens, target: Tokens) -> Tokens:
        """A translated sentence, as an example in a prompt or as target context."""
        return (*self.source(source), self.target_start, *target)
