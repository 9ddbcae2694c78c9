"""One model-written corpus, as each format spells it."""

import json

from dempt_jax import Document

FRENCH = [Document(["L'été est là.", '"Chats" & chiens, <b>.']), Document(["Il pleut à Sète."])]
ENGLISH = [Document(["Summer is here.", '"Cats" & dogs, <b>.']), Document(["It rains in Sète."])]
ROWS = [
    (f"d{d}", fr, en)
    for d, sides in enumerate(zip(FRENCH, ENGLISH, strict=True))
    for fr, en in zip(*sides, strict=True)
]


def _both(template):
    sides = {"fr": FRENCH, "en": ENGLISH}
    return {f"a.{lang}": template(*(s for d in side for s in d)) for lang, side in sides.items()}


def _xml(text):
    return text.replace("&", "&amp;").replace("<", "&lt;")


def _segments(sentences, escape=_xml):
    return "".join(f'<seg id="{n}">{escape(s)}</seg>\n' for n, s in enumerate(sentences, start=1))


def _docs(escape, a, b, c):
    parts = enumerate([[a, b], [c]])
    return "".join(f'<doc docid="{d}">\n{_segments(own, escape)}</doc>\n' for d, own in parts)


def _csv(delimiter):
    rows = [("French", "doc_id", "English"), *((fr, d, en) for d, fr, en in ROWS)]
    quoted = (['"' + cell.replace('"', '""') + '"' for cell in row] for row in rows)
    return "".join(delimiter.join(row) + "\n" for row in quoted)


_LINES = _both("{}\n{}\n{}\n".format)
_WMT = "".join(
    f'<doc id="{d}"><src lang="fr"><p>{_segments(fr)}</p></src>\n'
    f'<ref lang="en" translator="A"><p>{_segments(en)}</p></ref></doc>\n'
    for d, (fr, en) in enumerate(zip(FRENCH, ENGLISH, strict=True))
)
_UNITS = "".join(
    f'<tu><prop type="x-document">{d}</prop><tuv xml:lang="EN-US"><seg>{_xml(en)}</seg></tuv>\n'
    f'<tuv xml:lang="fr-FR"><seg><bpt i="1">&lt;i></bpt>{_xml(fr)}</seg></tuv></tu>\n'
    for d, fr, en in ROWS
)

#: For each format, its files. The first is the source, and the second, if any, the target.
CORPORA = {
    "closing": _both("{}\n{}\n<d>\n{}\n<d>\n".format),
    "separating": _both("{}\n{}\n<d>\n{}\n".format),
    "blank": _both("{}\n{}\n\n{}\n".format),
    "ntrex": _LINES | {"DOCUMENT_IDS.tsv": "x\nx\ny\n"},
    "wmt docs": _LINES | {"a.docs": "news\tx\nnews\tx\nnews\ty\n"},
    "tsv": {"a.tsv": "doc\tsource\ttarget\n" + "".join("\t".join(row) + "\n" for row in ROWS)},
    "csv": {"a.csv": _csv(",")},
    "a csv named tsv": {"a.tsv": _csv(",")},
    "semicolons": {"a.csv": _csv(";")},
    "news-commentary": {
        "news-commentary-v18.en-fr.tsv": "{}\n{}\n\t\n{}\n".format(
            *(f"{en}\t{fr}" for _, fr, en in ROWS)
        )
    },
    "jsonl": {
        "a.jsonl": "".join(
            json.dumps({"doc_id": d, "translation": {"en": en, "fr": fr}}, ensure_ascii=False)
            + "\n"
            for d, fr, en in ROWS
        )
    },
    "jsonl documents": {
        "a": "".join(
            json.dumps({"source": list(fr), "target": list(en)}) + "\n"
            for fr, en in zip(FRENCH, ENGLISH, strict=True)
        )
    },
    "wmt-xml": {"a.xml": f'<?xml version="1.0"?>\n<dataset id="x">\n{_WMT}</dataset>\n'},
    "sgml": _both(lambda *s: f'<srcset setid="x">\n{_docs(str, *s)}</srcset>\n'),
    "iwslt-xml": _both(lambda *s: f"<mteval>\n<srcset>\n{_docs(_xml, *s)}</srcset>\n</mteval>\n"),
    "iwslt-tags": _both("<url>a</url>\n<title>A</title>\n{}\n{}\n<url>b</url>\n{}\n".format),
    "tmx": {"a.tmx": f'<tmx>\n<header srclang="en"/>\n<body>\n{_UNITS}</body>\n</tmx>\n'},
    "extra-id": {
        "a": "".join(
            f"{context} <extra_id_0> {fr} <extra_id_0> {en}\n"
            for context, (_, fr, en) in zip(["", ROWS[0][1], ""], ROWS, strict=True)
        )
    },
}


def write_corpus(folder, name, save=str.encode):
    """Gives the source's path, and the target's or `None`."""
    for file, text in CORPORA[name].items():
        (folder / file).write_bytes(save(text))
    return [*(str(folder / file) for file in CORPORA[name]), None][:2]
