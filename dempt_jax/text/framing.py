"""The cues: fixed tokens that a model sees around the context, the source and the target."""

from dataclasses import dataclass

from dempt_jax.text.tokenizer import Tokenizer, Tokens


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

    # The rest is for chat templates.
    #: The start of the conversation, up to where C or the first S goes.
    opening: tuple[int, ...] = ()
    #: In an earlier turn: the cue between a sentence and its translation, and the one after both.
    pair_between: tuple[int, ...] = ()
    pair_after: tuple[int, ...] = ()
    #: Opens each sentence of C.
    context_joint: tuple[int, ...] = ()
    #: Whether a sentence follows its cue without a space.
    bare_source: bool = False
    bare_target: bool = False
    #: For a model that follows instructions: the cues that make S a user's request. The second
    #: takes the place of `source_after`.
    request_before: tuple[int, ...] = ()
    request_after: tuple[int, ...] = ()

    def tokenizers(self, tokenizer: Tokenizer) -> tuple[Tokenizer, Tokenizer]:
        """Returns the tokeniser as it must encode source sentences, and as it must targets."""
        source, target = tokenizer, tokenizer.for_targets
        return (
            source.bare if self.bare_source else source,
            target.bare if self.bare_target else target,
        )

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
        between = self.pair_between or (*self.source_after, self.target_start)
        return (*self.source_before, *source, *between, *target, *self.pair_after)

    def as_context(self, source: Tokens, target: Tokens) -> Tokens:
        """Frames a sentence of target context. Without a translation it is source context."""
        if target:
            return self.pair(source, target)
        return (*self.context_before, *self.context_joint, *source)
