"""A person's translation may differ from its source in ways that break no program."""

from pathlib import Path

import pytest

from dempt_jax.text.annotations import NO_ANNOTATION
from dempt_jax.translation.checks import placeholders_differ
from tests.support.scripted import write_files

PLURAL = 'msgid "%d fichier"\nmsgid_plural "%d fichiers"\nmsgstr[0] "{}"\nmsgstr[1] "{}"\n'


@pytest.mark.parametrize(
    ("source", "sound", "broken"),
    [
        ("%s a envoyé %d fichiers", "%2$d files from %1$s", "%d files from %s"),
        ("%s a envoyé %d fichiers", "%s sent %d files", "%1$d files from %2$s"),
        ("Usage : %s <fichier>", "Usage: %s <file>", "Usage: <file>"),
        ('<a href="/fr">Aide</a>', '<a href="/en">Help</a>', '<a href="/en">Help'),
        ("<b>Oui</b>", "<b>Yes</b>", "<i>Yes</i>"),
        (
            "{n, plural, one {# an} many {# d'ans} other {# ans}}",
            "{n, plural, one {# year} other {# years}}",
            "{n, plural, one {year} other {years}}",
        ),
    ],
)
def test_only_what_breaks_a_program_differs(source, sound, broken):
    assert not placeholders_differ(source, sound, NO_ANNOTATION)
    assert placeholders_differ(source, broken, NO_ANNOTATION)


def test_a_singular_may_do_without_its_count(decode):
    write_files({"a.po": PLURAL.format("One file", "%d files"), "new.po": PLURAL.format("", "")})
    write_files({"b.po": PLURAL.format("One file", "Some files")})
    assert [decode(name, "--strict")[0] for name in ("a.po", "b.po")] == [0, 3]
    assert decode("new.po", "--memory=a.po", "--output=out.po")[0] == 0
    assert 'msgstr[0] "One file"' in Path("out.po").read_text()
