"""Subtitles as people save them, and in scripts of all kinds. The samples are model-written."""

import pytest
import regex

from tests.support.files import parse, rewritten


def cues(*texts):
    return "".join(f"{n}\n00:0{n},000 --> 00:0{n},900\n{text}\n\n" for n, text in enumerate(texts))


def sentences(text, format="srt"):
    return list(parse(text, format)[0])


@pytest.mark.parametrize(
    ("format", "expected"),
    [
        ("vtt", "WEBVTT\n\nintro\n00:01.000 --> 00:03.000 align:start\n \nBONJOUR\n"),
        (
            "srt",
            "1\n00:00:03,000 -> 00:00:04,000\nUN.\n\n2\n00:00:05:000 --> 00:00:06:000\nDEUX.\n",
        ),
        ("srt", cues("UN.\n\nDEUX.", "12", "TROIS.")),
        ("vtt", "WEBVTT\n\n0:01.0 --> 0:02.0\nUN.\n\nNOTE a\nb\n\nnom\n0:03.0 --> 0:04.0\nDEUX.\n"),
    ],
)
def test_every_cue_is_translated_and_nothing_else(format, expected):
    source = expected.lower().replace("webvtt", "WEBVTT").replace("note", "NOTE")
    assert rewritten(source, format, str.upper) == expected


def test_webvtt_is_read_as_its_specification_says():
    ruby = "<ruby>猫<rt>ねこ</rt></ruby>だ。"
    text = "WEBVTT\n\n" + cues("C&#39;est caf&eacute;.", ruby, "<v A>Oui</v> <v B>non")
    english = {"C'est café.": "Tea & cake.", "猫だ。": "A cat.", "Oui": "Yes", "non": "no"}
    expected = cues("Tea &amp; cake.", "A cat.", "<v A>Yes</v> <v B>no")
    assert rewritten(text, "vtt", english.__getitem__) == "WEBVTT\n\n" + expected


def test_direction_marks_suit_the_target():
    arabic = cues("\u202bأين هو؟\u202c", "\u200f- نعم.", "عندما وصلنا،", "كان هنا.")
    english = {
        "أين هو؟": "Where?",
        "نعم.": "Yes.",
        "عندما وصلنا، كان هنا.": "When we came, he was in.",
    }
    written = rewritten(arabic, "srt", english.__getitem__)
    assert written == cues("Where?", "- Yes.", "When we came,", "he was in.")
    back = rewritten(written, "srt", {b: a for a, b in english.items()}.__getitem__)
    assert back == cues("\u200fأين هو؟", "\u200f- نعم.", "\u200fعندما وصلنا،", "\u200fكان هنا.")


@pytest.mark.parametrize(
    "text", ["เมื่อเราไปถึงบ้านประตูก็เปิดอยู่แล้ว", "ちょっとコーヒーをキャンセルしたかった"]
)
def test_no_break_parts_a_letter_from_its_mark(text):
    for length in range(1, 30):
        written = rewritten(cues(f"{'a' * length}\n{'b' * (30 - length)}"), "srt", lambda _: text)
        first, second = written.split("\n")[2:4]
        assert first + second == text and first[-1] not in "เแโใไ"
        assert not regex.match(r"[\p{M}ะาำょっーャ]", second)


def test_a_break_goes_to_punctuation_nearby():
    written = rewritten(
        cues("Quand il est venu\nil pleuvait."), "srt", lambda _: "来たとき、外では雨が降っていた。"
    )
    assert written == cues("来たとき、\n外では雨が降っていた。")


def test_a_sentence_after_joined_cues_stays_whole():
    text = cues("Quand il vint,", "il pleuvait,", "et il rit. Puis,", "plus tard,", "il partit.")
    assert sentences(text)[1] == "Puis, plus tard, il partit."


def test_what_looks_like_one_sentence_but_is_not():
    apart = cues("Il est ici et", "là.").replace(
        "00:01,000 --> 00:01,900", "20:01,000 --> 20:01,900"
    )
    assert sentences(apart) == ["Il est ici et", "là."]
    assert sentences(cues("Il fait\n-5 degrés.")) == ["Il fait -5 degrés."]
    damaged = "1\n-0:01,0 --> 0:02,0\nUn.\n\n2\n00:00:03,000 00:00:04,000\nDeux.\n\nNOTE LUE\n"
    assert sentences(damaged) == ["Un.", "Deux.", "NOTE LUE"]
