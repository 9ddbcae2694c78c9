"""What a back end is asked and what it answers. All of it is text."""

import abc
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Protocol

from dempt_jax.config.schema import DecodeConfig
from dempt_jax.errors import DemptError
from dempt_jax.text.documents import Document, require_unicode
from dempt_jax.text.formality import Formality
from dempt_jax.text.languages import Languages
from dempt_jax.text.shots import TextPair

#: In characters. DeepL's ten instructions of 300 each fit.
LONGEST_INSTRUCTIONS = 3010


class Place(NamedTuple):
    """The number of a document in its batch, and of a sentence in that document."""

    document: int
    sentence: int


@dataclass(frozen=True, eq=False)
class SourceBatch:
    """The sentences of the documents that are translated together.

    All their requests share it, so that a back end can tokenise a document once, and can let
    neighbouring sentences share a context.
    """

    documents: Sequence[Sequence[str]]


class Term(NamedTuple):
    """One occurrence of a word or a placeholder in a source, and what it must become."""

    source: str
    translation: str
    #: Whether it keeps its case even at the start of a sentence, as a placeholder does.
    is_literal: bool = False


@dataclass(frozen=True)
class Style:
    """Wishes that only a model that follows instructions can meet."""

    formality: Formality | None = None
    instructions: str | None = None
    #: What the file says about the sentence, such as gettext's context.
    note: str | None = None

    def __post_init__(self) -> None:
        if len(self.instructions or "") > LONGEST_INSTRUCTIONS:
            raise DemptError(
                f"The instructions have over {LONGEST_INSTRUCTIONS:,} characters, the limit."
            )
        require_unicode(self.instructions or "")


NO_STYLE = Style()


class Retry(NamedTuple):
    """A first translation that is not good enough, and the checks that it fails."""

    rejected: str
    flags: Sequence[str]
    #: If it lacks a term or a placeholder: all those that the next one must have.
    required: Sequence[Term] = ()


@dataclass(frozen=True, eq=False)
class Request:
    """One sentence to translate. The object itself is the ticket that its reply comes back with."""

    batch: SourceBatch
    place: Place
    languages: Languages
    #: If the back end reads target context: the translation of at least each earlier sentence,
    #: which is empty if it has none.
    translations: Sequence[str] = ()
    #: Translated sentences that are like this one.
    examples: Sequence[TextPair] = ()
    terms: Sequence[Term] = ()
    style: Style = NO_STYLE
    #: The numbers of earlier sentences in which its names and terms were first translated.
    precedents: Sequence[int] = ()
    #: How many drafts are wanted, where the back end's own `search` would give only one.
    alternatives: int | None = None
    retry: Retry | None = None

    @property
    def document(self) -> Sequence[str]:
        return self.batch.documents[self.place.document]

    @property
    def source(self) -> str:
        return self.document[self.place.sentence]


class Draft(NamedTuple):
    """One translation of a sentence, on one line."""

    text: str
    #: Its log-probability, if the back end knows it, and the number of tokens that add up to that.
    logprob: float | None = None
    tokens: int = 0
    #: Whether a length limit ended it.
    cut: bool = False


class Reply(NamedTuple):
    """The drafts for a request, best first. There is at least one."""

    drafts: Sequence[Draft]
    #: Whether the sentence had to be translated again without its context.
    lost_context: bool = False
    #: The end of a warning that starts with "The sentence at line 3".
    warning: str = ""


class BackendError(DemptError):
    """One request has failed. The back end can go on with others."""


Answer = tuple[Request, Reply | BackendError]


class Abilities(NamedTuple):
    """Which parts of a request a back end reads."""

    #: `target` adds the earlier sentences' translations. `random` is from the batch's others.
    context: Literal["none", "source", "target", "random"]
    reads_examples: bool
    #: Whether its prompt takes the style, the terms and the precedents.
    follows_instructions: bool = False


def check_style(style: Style, follows_instructions: bool) -> None:
    """Refuses wishes that the model would ignore."""
    if (style.formality or style.instructions) and not follows_instructions:
        raise DemptError(
            f"This model takes no {'formality' if style.formality else 'instructions'}. Use the "
            "default translator, an endpoint, or a model with the template translator."
        )


class Hosts(Protocol):
    """The processes that run one job together. They must all make the same calls."""

    count: int
    is_leader: bool

    def from_leader(self, value: Any) -> Any:
        """Returns the value that the first process has. It must suit JSON."""

    def share(self, documents: Sequence[Document], wanted: Sequence[int]) -> set[int]:
        """Returns the numbers of the `wanted` documents that this process translates."""

    def gather(self, results: Iterator[Any]) -> Iterator[Any]:
        """Yields this process's results as they come, and then the others'. They must suit JSON."""


class _OneHost:
    count, is_leader = 1, True

    def from_leader(self, value: Any) -> Any:
        return value

    def share(self, documents: Sequence[Document], wanted: Sequence[int]) -> set[int]:
        return set(wanted)

    def gather(self, results: Iterator[Any]) -> Iterator[Any]:
        return results


class Backend(abc.ABC):
    """Takes requests at any time, and answers them in any order. One thread makes all the calls."""

    abilities: Abilities
    #: The settings of its search. They also say how many candidates there are, and what is retried.
    search: DecodeConfig
    hosts: Hosts = _OneHost()

    @abc.abstractmethod
    def identity(self, languages: Languages) -> Any:
        """Returns, as values that suit JSON, all besides a request that a reply depends on."""

    @abc.abstractmethod
    def submit(self, request: Request) -> None: ...

    @abc.abstractmethod
    def poll(self) -> list[Answer]:
        """Works or waits for a moment, and returns the requests that have ended, if any."""

    @abc.abstractmethod
    def cancel(self, requests: Collection[Request]) -> None:
        """Withdraws those of the requests that have not been answered."""


class Capacity(NamedTuple):
    """How many first requests a back end works on at once, and how many more can start now."""

    total: int
    free: int
    #: What a long document should take while someone waits for one sentence.
    beside_short: int


class ModelBackend(Backend):
    """A back end that has a model behind it, rather than another back end. A server shares one."""

    #: The pair that is meant if a user names none.
    languages: Languages

    @property
    def compilations(self) -> int:
        """How many programs the process has compiled or loaded so far."""
        return 0

    @abc.abstractmethod
    def capacity(self, languages: Languages) -> Capacity: ...

    @abc.abstractmethod
    def reach(self, texts: Iterable[str]) -> int:
        """Counts the texts, nearest first, that a context can reach into. Any thread may ask."""

    @abc.abstractmethod
    def warm_up(self, languages: Languages) -> None:
        """Does now whatever would delay the first request."""

    def close(self) -> None:
        """Ends all work under way."""
