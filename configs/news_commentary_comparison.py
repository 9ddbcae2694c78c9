"""The paper's LLM systems on SmolLM2-135M, French to English, with 2,523 training pairs each.

    dempt experiment --config configs/news_commentary_comparison.py --data DATA/news-commentary

docs/results.md gives the results, and the time.
"""

from typing import Any

#: Batch sizes that hold three to four sentences, for systems with and without context.
_CONTEXT, _SENTENCE = {"train.batch_tokens": 768}, {"train.batch_tokens": 320}


def get_config() -> dict[str, Any]:
    return {
        "title": "DeMPT and its baselines on SmolLM2-135M",
        "pairs": ["fr-en"],
        "config": {
            "data.sentences": 2560,
            "data.max_tokens": 128,
            "context.tokens": 64,
            "context.policy": "shared",
            "prompt.transfer_width": 64,
            "heads.width": 128,
            "train.epochs": 1,
            "train.remat": "none",
            "train.log_every": 25,
            "train.checkpoint_every": 200,
            "train.valid_sentences": 48,
            "train.valid_bleu": False,
            "decode.beam": 1,
        },
        "systems": {
            "prompting": {"run.seed": 2, "run.length_ratio": 0.75},
            "mt_lora": _SENTENCE,
            "mt_pt": _SENTENCE,
            "cmt_pt": _CONTEXT,
            "mpt": _CONTEXT,
            "dempt": _CONTEXT,
            # The same model, given other documents' sentences when it translates.
            "dempt, random context": _CONTEXT | {"system": "dempt", "run.context": "random"},
            # A model that gets such sentences in training too, as in the paper.
            "dempt, trained on random": _CONTEXT | {"system": "dempt", "context.origin": "random"},
        },
        "tune": {"train.learning_rate": [2e-4, 1e-3, 5e-3, 2.5e-2]},
        "trial": {"data.sentences": 96},
        "test_documents": 10,
        "shaded_documents": 2,
        "shaded_systems": ["dempt"],
    }
