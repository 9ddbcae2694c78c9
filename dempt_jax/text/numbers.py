"""Compares the numbers of two texts by value, each in its own language's notation."""

import contextlib
import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import NamedTuple

import babel
import regex
from babel.numbers import get_decimal_symbol
from unicode_rbnf import FormatPurpose, RbnfEngine
from unicode_rbnf.engine import RbnfError

from dempt_jax.text.languages import LETTER, UNSPACED, bare_language

#: Digits with their separators. A space or an apostrophe joins only groups of three.
_DIGITS = regex.compile(
    r"\d{1,3}(?:[\p{Zs}'’]\d{3}(?!\d))+(?:[.,٫]\d+)?|\d+(?:[.,٫٬]\d+)*|(?<![\w.])\.\d+"
)
_GROUPED = regex.compile(r"[1-9]\d{0,2}(?:\D\d{2,3})*\D\d{3}")
_TIME = regex.compile(
    r"(?<![\d.,])(?P<hour>[01]?\d|2[0-4])"
    r"(?:(?:[.:](?P<minute>[0-5]\d))?\s?(?i:(?P<half>[ap])\.?m\b)"
    r"|\s?[:h]\s?(?P<minute>[0-5]\d)(?!\d)|\s?h\b)"
)
_MINUS = regex.compile(r"(?<=(?:^|[^\d\s]\s|\()[-−])")
#: What may stand between the two ends of a range that share a word, as in "2 to 3 million".
_RANGE = regex.compile(r"\D{1,7}")
#: English units, and their sizes in the metric units that a translator may convert them to.
_UNITS = {
    "inch|inches": (2.54, 25.4),
    "foot|feet|ft": (0.3048,),
    "yards?": (0.9144,),
    "miles?|mph": (1.609,),
    "pounds?|lbs?": (0.4536,),
    "gallons?": (3.785, 4.546),
}
_ROUNDING = 0.07
_LARGEST_SPELT = 10**15
_ROMAN = ("", "I", "II", "III", "IV", "V", "VI", "VII", "VIII", "IX")


class Number(NamedTuple):
    """A number that a text writes in digits."""

    #: What the digits say, without a word such as "million" after them.
    face: Decimal
    #: What it may mean. For "8 pm" that is 8 or 20.
    values: frozenset[Decimal]
    #: Its size in metric units, if its unit is English.
    metric: Sequence[float] = ()
    #: The hour of a 24-hour clock, if it is a time that leaves no doubt about that.
    hour: Decimal | None = None


def read_numbers(text: str, lang: str) -> list[Number]:
    """Returns the numbers that a text writes in digits, of any script."""
    numbers = [number for time in _TIME.finditer(text) for number in _time(time)]
    text = _TIME.sub(" ", text)
    for match, following in itertools.pairwise([*_DIGITS.finditer(text), None]):
        assert match
        scales, end = _scales(text, match.end(), lang), match.end()
        if following and _RANGE.fullmatch(text, end, following.start()):
            scales |= _scales(text, following.end(), lang) if scales == {1} else set()
        units = (s for u, s in _UNITS.items() if regex.match(rf"[\s-]?(?:{u})\b", text, pos=end))
        sizes, sign = next(units, ()), -1 if _MINUS.match(text, match.start()) else 1
        for face in _faces(match[0], lang):
            values = {sign * face * scale for scale in scales} | _years(face, match)
            numbers.append(Number(face, frozenset(values), [float(face) * s for s in sizes]))
    return numbers


def changed_numbers(
    source: str, translation: str, source_lang: str, target_lang: str
) -> tuple[list[Number], list[Number]]:
    """Returns the source's numbers that the translation lacks, and those that it adds.

    A number is also there if it is spelt out, or is a month's name or a Roman numeral.
    """
    before, after = read_numbers(source, source_lang), read_numbers(translation, target_lang)
    return (
        list(_unmatched(before, after, translation, target_lang)),
        list(_unmatched(after, before, source, source_lang)),
    )


def _unmatched(
    numbers: Sequence[Number], others: Sequence[Number], text: str, lang: str
) -> Iterator[Number]:
    """Yields the `numbers` that another text has neither among its `others` nor in words."""
    for number in numbers:
        if not any(_same(number, other) for other in others) and not _spelt(number, text, lang):
            yield number


def _same(a: Number, b: Number) -> bool:
    if a.hour is not None and b.hour is not None:
        return a.hour == b.hour
    converted = ((size, float(y.face)) for x, y in ((a, b), (b, a)) for size in x.metric)
    return bool(a.values & b.values) or any(math.isclose(*p, rel_tol=_ROUNDING) for p in converted)


def _time(time: regex.Match[str]) -> Iterator[Number]:
    """Yields a time's hour, on either clock, and its minutes unless they are zero."""
    hour, minute = Decimal(time["hour"]), Decimal(time["minute"] or 0)
    other = hour % 12 + 12 * (time["half"].lower() == "p") if time["half"] else hour % 12 or hour
    certain = other if time["half"] else hour if hour > 12 else None
    yield Number(hour, frozenset({hour, other}), hour=certain)
    if minute:
        yield Number(minute, frozenset({minute}))


def _years(face: Decimal, match: regex.Match[str]) -> set[Decimal]:
    """Returns the other ways to write a year: 1918 for that of "1914-18", and 90 for "1990s"."""
    text, start = match.string, match.start()
    if len(match[0]) == 2 and (first := regex.search(r"(\d\d)\d\d[-–/]$", text[:start][-5:])):
        return {Decimal(first[1]) * 100 + face}
    if len(match[0]) == 4 and text.startswith("0s", match.end() - 1):
        return {face % 100, face // 100 + 1}  # Chinese names the century too.
    return set()


def _faces(digits: str, lang: str) -> list[Decimal]:
    """Reads digits with separators. A date or a version gives each of its parts."""
    digits = regex.sub(r"\d", lambda digit: str(int(digit[0])), digits)
    last = regex.sub(r"\d", "", digits)[-1:]
    lone = digits.count(last) == 1 and last in (".", ",", "٫")
    # Only a lone separator before three digits is ambiguous, and then the language decides.
    is_decimal = lone and (
        not _GROUPED.fullmatch(digits)
        or last in (_decimal_sign(lang), "٫")
        or len({*regex.findall(r"\D", digits)}) > 1
    )
    whole, _, fraction = digits.rpartition(last) if is_decimal else (digits, "", "")
    if regex.search(r"\D", whole) and not _GROUPED.fullmatch(whole):
        return [*map(Decimal, regex.findall(r"\d+", digits))]
    return [Decimal(f"0{regex.sub('[^0-9]', '', whole)}.{fraction}")]


def _scales(text: str, start: int, lang: str) -> set[int]:
    """Returns what the words at `start`, such as "million", may multiply a number by."""
    for width in ("long", "short"):
        pattern, factors = _scale_words(lang, width)
        if match := pattern.match(text, start):
            factor = math.prod(factors[word.casefold()] for word in match.captures(1))
            return {factor} if width == "long" else {factor, 1}  # "m" is also a metre.
    return {1}


def _spelt(number: Number, text: str, lang: str) -> bool:
    """Whether a text has the number in words."""
    whole = {v for v in (*number.values, number.face) if 0 <= v < _LARGEST_SPELT and v == int(v)}
    text = text.replace("-", " ")
    words = (word for value in whole for word in _spellings(int(value), lang) if word in text)
    return any(
        regex.match(f"[{UNSPACED}]", word)
        or regex.search(rf"(?<!{LETTER}){regex.escape(word)}(?!{LETTER}{{2}})", text)
        for word in words
    )


@functools.lru_cache(maxsize=4096)
def _spellings(value: int, lang: str) -> set[str]:
    """Returns a whole number's words in CLDR: cardinal, ordinal, and as a month."""
    words = set()
    if speller := _speller(lang):
        for purpose in (FormatPurpose.CARDINAL, FormatPurpose.ORDINAL):
            with contextlib.suppress(RbnfError, ValueError):  # Not every language has both.
                words |= {*speller.format_number(value, purpose).text_by_ruleset.values()}
    if 1 <= value <= 12:
        words.add(_locale(lang).months["format"]["wide"][value])
    if 1 < value < 40:
        words.add("X" * (value // 10) + _ROMAN[value % 10])
    words = {word.replace("-", " ") for word in words}
    return words | {word.capitalize() for word in words if word.islower()}


@functools.cache
def _speller(lang: str) -> RbnfEngine | None:
    code = bare_language(lang)
    return RbnfEngine.for_language(code) if code in RbnfEngine.get_supported_languages() else None


@functools.cache
def _locale(lang: str) -> babel.Locale:
    """Returns the language's CLDR data, or the neutral root's if there is none."""
    for code in (lang.replace("-", "_"), bare_language(lang)):
        with contextlib.suppress(ValueError, babel.UnknownLocaleError):
            return babel.Locale.parse(code)
    return babel.Locale("root")


@functools.cache
def _decimal_sign(lang: str) -> str:
    return get_decimal_symbol(_locale(lang))


@functools.cache
def _scale_words(lang: str, width: str) -> tuple[regex.Pattern[str], dict[str, int]]:
    """Returns a pattern for the `long` or `short` words for million and such, and their factors."""
    factors = {} if width == "long" else {"bn": 10**9, "tn": 10**12}  # CLDR lacks the press's.
    for by_size in _locale(lang).compact_decimal_formats[width].values():
        for size, form in by_size.items():
            if word := regex.sub(r"[0'.]", "", form.pattern).strip().casefold():
                factors[word] = int(size) // 10 ** max(form.pattern.count("0") - 1, 0)
    words = "|".join(map(regex.escape, sorted(factors, key=len, reverse=True))) or "(?!)"
    ending = rf"{LETTER}{{0,3}}" if width == "long" else ""
    return regex.compile(rf"(?i)(?:[\s-]?({words}){ending}(?!{LETTER}))+"), factors
