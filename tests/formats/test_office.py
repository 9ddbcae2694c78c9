"""Word files, workbooks and termbases, against the libraries that write them."""

import io
import zipfile

import docx
import openpyxl
import pytest
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls

from dempt_jax import DemptError, Document, read_documents
from dempt_jax.formats.common import archive
from dempt_jax.formats.corpus import read_parallel
from dempt_jax.formats.glossary_file import read_glossary
from dempt_jax.translation.file_job import FileJob
from tests.support.files import by_sentence, run_job, side


def run(text):
    return f'<w:r><w:t xml:space="preserve">{text}</w:t></w:r>'


def field(step):
    return f'<w:r><w:fldChar w:fldCharType="{step}"/></w:r>'


CODE = "<w:r><w:instrText>REF a</w:instrText></w:r>"
#: A link, tracked changes, a field, and a text box. The text is model-written.
PARAGRAPHS = [
    f'{run("Voir ")}<w:hyperlink w:anchor="a">{run("la page")}</w:hyperlink>{run(" ici.")}',
    f'{run("Il est ")}<w:del w:id="1" w:author="A"><w:r><w:delText>petit</w:delText></w:r></w:del>'
    f'<w:ins w:id="2" w:author="A">{run("grand")}</w:ins>{run(" ce soir.")}',
    f"{run('Lire ')}{field('begin')}{CODE}{field('separate')}"
    f"{run('la suite')}{field('end')}{run(' là.')}",
    f"{run('Dehors.')}<w:r><w:pict><w:txbxContent><w:p>{run('Dedans.')}</w:p></w:txbxContent>"
    "</w:pict></w:r>",
]


@pytest.fixture
def letter(tmp_path):
    document = docx.Document()
    document.add_heading("Le titre")
    paragraph = document.add_paragraph("Le ch")
    paragraph.add_run("at est ")
    paragraph.add_run("très gris ").bold = True
    paragraph.add_run("ce matin.\tIl dort.")
    document.add_table(1, 1).cell(0, 0).text = "Une cellule"
    document.sections[0].header.paragraphs[0].text = "En haut"
    for content in PARAGRAPHS:
        document.element.body.insert(-1, parse_xml(f"<w:p {nsdecls('w')}>{content}</w:p>"))
    document.save(tmp_path / "a.docx")
    return tmp_path / "a.docx"


def translated(path, function):
    run_job(FileJob.plan(str(path), output := path.with_stem("out"), side()), by_sentence(function))
    return output


def members(path):
    with zipfile.ZipFile(path) as file:
        return {name: file.read(name) for name in file.namelist()}


def test_the_model_sees_whole_sentences(letter):
    body = "Le titre|Le chat est très gris ce matin.|Il dort.|Une cellule|Voir la page ici."
    rest = "Il est grand ce soir.|Lire la suite là.|la suite|Dehors.|Dedans.|En haut"
    assert read_documents(letter) == [Document(f"{body}|{rest}".split("|"))]


def test_a_translator_that_returns_its_input_changes_nothing(letter):
    assert members(translated(letter, str)) == members(letter)


def test_runs_keep_their_styles_and_markup_its_words(letter):
    output = translated(letter, str.upper)
    document = docx.Document(output)
    title, paragraph, *_ = document.paragraphs
    assert (title.text, title.style.name) == ("LE TITRE", "Heading 1")
    assert paragraph.text == "LE CHAT EST TRÈS GRIS CE MATIN.\tIL DORT."
    assert [own.text for own in paragraph.runs if own.bold] == ["TRÈS GRIS"]
    assert document.tables[0].cell(0, 0).text == "UNE CELLULE"
    assert document.sections[0].header.paragraphs[0].text == "EN HAUT"
    xml = members(output)["word/document.xml"].decode()
    for part in (
        f'<w:hyperlink w:anchor="a">{run("LA PAGE")}</w:hyperlink>',
        f'<w:ins w:id="2" w:author="A">{run("GRAND")}</w:ins>',
        "<w:delText>petit</w:delText>",
        f"{CODE}{field('separate')}{run('LA SUITE')}{field('end')}",
        f"<w:txbxContent><w:p>{run('DEDANS.')}",
    ):
        assert xml.count(part) == 1


def test_model_output_is_text(letter):
    text = "</w:t> & <w:p> (a)"
    assert docx.Document(translated(letter, lambda _: text)).paragraphs[0].text == text


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("<a>" * 200, "nested over 100"),
        ('<!DOCTYPE a [<!ENTITY b "c">]><a>&b;</a>', "never expanded"),
        (" " * 5000, "which are the limits"),
    ],
    ids=["deep", "entity", "large"],
)
@pytest.mark.parametrize("member", ["word/document.xml", "xl/workbook.xml"])
def test_limits(tmp_path, monkeypatch, member, content, message):
    monkeypatch.setattr(archive, "LARGEST_XML", 4000)
    with zipfile.ZipFile(tmp_path / "a", "w", zipfile.ZIP_DEFLATED) as file:
        file.writestr(member, content)
    with pytest.raises(DemptError, match=message):
        read_documents(tmp_path / "a")


def test_what_is_no_word_file_or_is_not_named_as_one_is_refused(letter):
    with pytest.raises(DemptError, match="written back as docx"):
        FileJob.plan(str(letter), letter.with_suffix(".txt"), side())
    letter.write_bytes(letter.read_bytes()[:999])
    with pytest.raises(DemptError, match="is not a Word file, or is damaged"):
        read_documents(letter)


def test_a_workbook_is_a_corpus_and_a_glossary(tmp_path, caplog):
    book = openpyxl.Workbook()
    for row in (["Termes"], [], ["Anglais", "Français"], ["cat", "chat"], ['"a", b', 12]):
        book.active.append(row)
    book.create_sheet("Notes")
    book.save(buffer := io.BytesIO())
    (path := tmp_path / "a.xlsx").write_bytes(buffer.getvalue())
    assert read_parallel(str(path), None, side()) == [
        [Document(["chat", "12"])],
        [Document(["cat", '"a", b'])],
    ]
    assert read_glossary(str(path), side()).entries[("chat",)] == "cat"
    assert "and not Notes" in caplog.text
    with pytest.raises(DemptError, match="is not translated"):
        FileJob.plan(str(path), None, side())


@pytest.mark.parametrize(
    "names",
    [("martif", "termEntry", "langSet", "tig"), ("tbx", "conceptEntry", "langSec", "termSec")],
)
def test_a_termbase_gives_its_preferred_terms(tmp_path, caplog, names):
    root, entry, language, group = names

    def concept(**sides):
        terms = {k: "".join(f"<{group}>{term}</{group}>" for term in v) for k, v in sides.items()}
        inner = "".join(f'<{language} xml:lang="{k}">{v}</{language}>' for k, v in terms.items())
        return f"<{entry}>{inner}</{entry}>"

    def term(text, status="admitted"):
        return f"<term>{text}</term><termNote>{status}Term-admn-sts</termNote>"

    english = term("kitty", "deprecated"), term("puss"), term("cat", "preferred")
    concepts = [concept(en=english, fr=[term("chat"), term("matou")]), concept(de=[term("Hund")])]
    concepts += [concept(fr=[term("avocat")], en=[term(word)]) for word in ("lawyer", "avocado")]
    (tmp_path / "a.tbx").write_text(
        f"<{root}><text><body>{''.join(concepts)}</body></text></{root}>"
    )
    assert read_glossary(str(tmp_path / "a.tbx"), side()).entries == {
        ("chat",): "cat",
        ("matou",): "cat",
    }
    assert "'avocat', have several translations" in caplog.text
