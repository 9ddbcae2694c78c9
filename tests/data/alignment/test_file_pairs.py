import pytest

from dempt_jax.data.alignment.file_pairs import pair_files


def paired(root, names, folders, languages=("fr", "en")):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    pairs, *others = pair_files([root / folder for folder in folders], languages)
    named = [[str(path.relative_to(root)) for path in paths] for paths in (*pairs, *others)]
    return named[:-2], *named[-2:]


@pytest.mark.parametrize("folders", [("a", "b"), ("a", "a"), ("a", "a/b")])
@pytest.mark.parametrize(
    "names",
    [
        "guide.fr.md guide.en.md",
        "guide_fr guide_en",
        "guide.fr guide.en",
        "guide.fra.gz guide.eng.gz",
        "guide.md guide.en.md",
        "guide-fr_CA.srt guide-EN-us.vtt",
        "fr_my_guide.txt en_my_guide.txt",
        "fr/x/guide.md en/x/guide.md",
        "guide(French).txt guide(English).txt",
        "mise-en-page.fr.md mise-en-page.en.md",
    ],
)
def test_names_may_differ_by_a_language(tmp_path, folders, names):
    pair = [f"{folder}/{name}" for folder, name in zip(folders, names.split(), strict=True)]
    assert paired(tmp_path, pair, folders) == ([pair], [], [])


def test_equal_names_pair_even_if_they_look_tagged(tmp_path):
    pairs = [[f"a/{name}", f"b/{name}"] for name in ("2.md", "10.md", "en-route.md", "route.md")]
    assert paired(tmp_path, [n for pair in pairs for n in pair], "ab") == (pairs, [], [])


def test_files_without_a_single_partner_are_listed(tmp_path):
    left = ["a/g.de.md", "a/only.md", "a/x.fr.md", "a/x_fr.md", "b/x.md"]
    names = ["a/g.fr.md", "b/g.en.md", "a/logo.png", *left]
    assert paired(tmp_path, names, "ab") == ([names[:2]], left, ["a/logo.png"])


def test_regions_tell_two_sides_apart(tmp_path):
    names = ["a/g.pt_PT.md", "a/g.pt-BR.md"]
    assert paired(tmp_path, names, "aa", ("pt-PT", "pt-BR")) == ([names], [], [])
