"""A tiny random backbone with a chat template."""

import tokenizers
import transformers

from tests.support.tiny import TEXT, edit_json, random_model

#: Like Qwen3's: only the turn to be written has a block of thoughts.
TEMPLATE = (
    "{% for m in messages %}<|start|>{{ m.role }}\n{{ m.content }}<|end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|start|>assistant\n"
    "{% if enable_thinking is false %}<think>\n\n</think>\n\n{% endif %}{% endif %}"
)
#: As in Llama 3 and Qwen, punctuation takes the line breaks after it.
WORDS = r"[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"


def save_chat_backbone(folder):
    """Returns the folder, the model, and its tokeniser."""
    backend = tokenizers.Tokenizer(tokenizers.models.BPE())
    split, byte_level = tokenizers.pre_tokenizers.Split, tokenizers.pre_tokenizers.ByteLevel
    backend.pre_tokenizer = tokenizers.pre_tokenizers.Sequence(
        [split(tokenizers.Regex(WORDS), "isolated"), byte_level(False, use_regex=False)]
    )
    backend.decoder = tokenizers.decoders.ByteLevel()
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=390,
        special_tokens=["<|start|>", "<|end|>", "<|stop|>"],
        initial_alphabet=byte_level.alphabet(),
        show_progress=False,
    )
    backend.train_from_iterator([*TEXT, *["a.\nb.\n\nc \nd \n\ne\n\nf"] * 20], trainer)
    backend.add_tokens(["<think>", "</think>"])
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=backend, eos_token="<|end|>", chat_template=TEMPLATE
    )
    model = random_model("qwen3")
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    edit_json(folder / "generation_config.json", eos_token_id=[1, 2])
    return folder, model, tokenizer
