"""The lists that several files in configs/paper/ share. They load this file with `runpy.run_path`.

It is not a config itself. Each `base` is relative to the experiment files that use it, which are in
configs/paper/dempt/ and configs/paper/focused/.
"""

# The DeMPT paper

LLM_SYSTEMS = ["mt_lora", "mt_pt", "cmt_pt", "mpt", "dempt"]
#: The systems that most of its analyses compare, without and with the sentence-level baseline.
CONTEXT_SYSTEMS = ["cmt_pt", "dempt"]
PROMPT_SYSTEMS = ["mt_pt", *CONTEXT_SYSTEMS]

#: The values of the sweeps in Figure 4, Figure 7 and Table 12.
CONTEXT_TOKENS = [256, 512, 768, 1024]
PROMPT_LENGTHS = [32, 64, 96, 128]
MORE_SENTENCES = [200_000, 400_000, 700_000]

_ENCODER_DECODERS = ["transformer", "mr_transformer", "g_transformer"]

#: The pairs and the systems of Tables 1 and 2.
MAIN_COMPARISON = {
    "pairs": ["zh-en", "fr-en", "de-en", "es-en", "ru-en"],
    "systems": {
        **{
            name: {"base": f"../../encoder_decoder/dempt_paper.py:{name}"}
            for name in (*_ENCODER_DECODERS, *(f"{name}_mbart" for name in _ENCODER_DECODERS))
        },
        **{
            f"{backbone} {name}": {"base": f"../systems.py:{backbone}_{name}"}
            for backbone in ("llama", "bloomz")
            for name in LLM_SYSTEMS
        },
    },
}

#: The backbone, the pair and the metrics of its analyses, unless one says otherwise.
ANALYSIS = {
    "base": "../bloomz_7b1_mt.py",
    "pairs": ["zh-en"],
    "metrics": ["bleu", "comet", "blonde"],
}

# Lupo et al. (2022)

#: The rows of its main tables, and of its comparison of shifts with segment embeddings.
MAIN_ROWS = ["base", "s4to4", "s4to4_cd", "s4to4_shift_cd"]
SEGMENT_ROWS = ["s4to4_shift_cd", "s4to4_learned_cd", "s4to4_sinusoidal_cd"]


def focused(target: str, rows: list[str]) -> dict[str, object]:
    """Returns the pair, the contrastive set and these systems, for English into `target`."""
    base = f"../../encoder_decoder/focused.py:{target}_"
    return {
        "pairs": [f"en-{target}"],
        "systems": {name: {"base": base + name} for name in rows},
        "contrastive": CONTRASTIVE[target],
    }


# Both papers

#: The contrastive set for each target language.
CONTRASTIVE = {
    "ru": {
        "Voita": [
            "voita/deixis_test.json",
            "voita/lex_cohesion_test.json",
            "voita/ellipsis_infl.json",
            "voita/ellipsis_vp.json",
        ]
    },
    "de": {
        "ContraPro": [
            "contrapro/contrapro.json",
            "contrapro/contrapro.context.en",
            "contrapro/contrapro.context.de",
        ]
    },
}
#: The metrics of their main tables.
MAIN_METRICS = ["bleu", "comet"]
