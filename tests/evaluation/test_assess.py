import csv
import io
import json

import numpy as np
import pytest
import scipy.stats

from dempt_jax import Document
from tests.support.commands import assert_refused, write_documents
from tests.support.files import SAVED


@pytest.fixture
def sheets(dempt, tmp_path):
    """Writes sheets for two systems, and returns the rows of each by its path.

    One system's sentences start with = and the other's with -, but they agree on each document's
    first sentence.
    """

    def text(mark):
        return [Document([f"{mark * bool(s)}été {d} {s}" for s in range(6)]) for d in range(8)]

    marks = {"reference": "@", "secret1": "=", "secret2": "-"}
    reference, *systems = (write_documents(tmp_path / name, text(x)) for name, x in marks.items())
    flags = "--reference", reference, "--hypothesis", *systems, "--documents=3", "--sentences=12"
    arguments = "assess", *flags, "--output", tmp_path / "sheets"
    assert dempt(*arguments)[0] == 0
    assert_refused(dempt(*arguments), "not empty")
    paths = sorted(tmp_path.glob("sheets/*.csv"))
    return {path: [*csv.DictReader(io.StringIO(path.read_text("utf-8-sig")))] for path in paths}


def save(path, rows, how=str.encode, delimiter=","):
    buffer = io.StringIO()
    writer = csv.DictWriter(buffer, rows[0], delimiter=delimiter, lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    path.write_bytes(how(buffer.getvalue()))


def test_sheets_are_blind_shuffled_and_inert(sheets):
    first, second = ([row["translation"] for row in rows] for rows in sheets.values())
    assert first != second and sorted(first) == sorted(second) and len(first) == 3 * (1 + 2 * 3)
    assert {first[n][:2] for n in range(21) if n % 7 % 2} == {"'=", "'-"}
    for path, rows in sheets.items():
        assert "secret" not in path.read_text()
        assert not any(cell.startswith(tuple("=+-@")) for row in rows for cell in row.values())


@pytest.mark.parametrize("saved", SAVED)
def test_filled_sheets_give_means_and_a_test(dempt, sheets, tmp_path, saved):
    rng, raw, standard = np.random.default_rng(0), {}, {}
    for (path, rows), spread in zip(sheets.items(), (20, 80), strict=True):
        scores = [round(spread * rng.random() + 9 * ("-" in row["translation"]), 1) for row in rows]
        for row, score, z in zip(rows, scores, scipy.stats.zscore(scores), strict=True):
            row["score"] = str(score).replace(".", ",")
            for n in (n for n, other in enumerate("-=") if other not in row["translation"]):
                for means, value in ((raw, score), (standard, z)):
                    means.setdefault((row["document"], row["sentence"]), np.zeros(2))[n] += (
                        value / 2
                    )
        save(path, rows[::-1], SAVED[saved], ";")
    found = json.loads(dempt("assess", "--sheets", tmp_path / "sheets", "--json")[1])["systems"]
    raw, standard = (np.array([*means.values()]) for means in (raw, standard))
    assert [own["scores"]["raw"] for own in found] == pytest.approx(raw.mean(0))
    assert [own["scores"]["z"] for own in found] == pytest.approx(standard.mean(0))
    assert found[1]["p_values"]["z"] == pytest.approx(scipy.stats.wilcoxon(*standard.T).pvalue)


def test_sheets_that_are_empty_partly_filled_or_wrong(dempt, sheets, tmp_path):
    arguments, (path, rows) = (
        ("assess", "--sheets", tmp_path / "sheets"),
        next(iter(sheets.items())),
    )
    assert_refused(dempt(*arguments), "no sentence has a score")
    save(path, [row | {"score": "50", "error": "Omission"} for row in rows])
    _, table, messages = dempt(*arguments)
    assert "21 of the 42 rows" in messages and "1.000" in table and "Errors: omission" in table
    save(path.with_name("copy.csv"), [rows[0] | {"score": "50"}])
    assert_refused(dempt(*arguments), "also scored in")
    save(path, [rows[1] | {"score": "101"}])
    assert_refused(dempt(*arguments), "line 2", "0 to 100")
