"""What a parser finds, and what it consists of."""

from collections.abc import Callable, Iterable
from typing import Literal, NamedTuple

#: The model sees a `placeholder` and an `address`, but no `tag` or `emoji`. `syntax` parts texts
#: that are translated apart, such as the branches of a plural.
Kind = Literal["placeholder", "address", "tag", "emoji", "syntax"]


class Item(NamedTuple):
    """A stretch of text that a translation must have unchanged."""

    kind: Kind
    text: str
    start: int
    end: int
    #: The name of the syntax that has it, unless it is known in any text.
    syntax: str = ""
    #: For a tag that is not XML's: which end of a span it is.
    edge: Literal["open", "close"] | None = None
    #: Whether it takes the next of a program's arguments, as `%s` does, and so keeps its turn.
    in_turn: bool = False


class Syntax(NamedTuple):
    """A syntax has `tokens`, a parser for what has inner structure, or both."""

    #: A verbose regular expression, whose groups are named for kinds, or `in_turn`.
    tokens: str = ""
    parse: Callable[[str], Iterable[Item]] = lambda text: ()
    #: Whether its tokens come before those that any text may have.
    overrides: bool = False
    #: Spells a stretch of a translation so that the syntax takes it for plain text.
    escape: Callable[[str], str] = str
