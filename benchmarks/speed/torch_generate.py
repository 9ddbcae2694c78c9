"""A program that translates French lines with a chat model, through PyTorch's `generate`.

    python -m benchmarks.speed.torch_generate BACKBONE FILE DTYPE BATCH

It sends the messages that `decode --template chat` sends. It sorts them by length, and computes
the keys and values of their common start only once.
"""

import copy
import sys
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

_MESSAGE = "Reply with the translation alone.\nTranslate from French into English: {}"


@torch.inference_mode()
def translate(backbone: str, sentences: list[str], dtype: str, batch_size: int) -> list[str]:
    tokenizer = AutoTokenizer.from_pretrained(backbone, padding_side="left")
    model = AutoModelForCausalLM.from_pretrained(backbone, dtype=dtype)
    chats = [[{"role": "user", "content": _MESSAGE.format(s)}] for s in sentences]
    prompts = tokenizer.apply_chat_template(
        chats, add_generation_prompt=True, enable_thinking=False, return_dict=False
    )
    columns = enumerate(zip(*prompts, strict=False))
    start = next((n for n, tokens in columns if len(set(tokens)) > 1), 1)
    shared = torch.tensor([prompts[0][:start]])
    cache = model.model(shared, use_cache=True).past_key_values

    order, outputs = sorted(range(len(prompts)), key=lambda n: len(prompts[n])), {}
    for first in range(0, len(order), batch_size):
        batch = order[first : first + batch_size]
        own = tokenizer.pad({"input_ids": [prompts[n][start:] for n in batch]}, return_tensors="pt")
        tokens = torch.cat([shared.expand(len(batch), -1), own.input_ids], 1)
        (past := copy.deepcopy(cache)).batch_repeat_interleave(len(batch))
        written = model.generate(
            tokens,
            attention_mask=torch.nn.functional.pad(own.attention_mask, (start, 0), value=1),
            past_key_values=past,
            do_sample=False,
            max_new_tokens=2 * own.input_ids.shape[1],
        )
        texts = tokenizer.batch_decode(written[:, tokens.shape[1] :], skip_special_tokens=True)
        outputs.update(zip(batch, texts, strict=True))
    return [outputs[n] for n in range(len(prompts))]


if __name__ == "__main__":
    backbone, file, dtype, batch = sys.argv[1:]
    lines = Path(file).read_text(encoding="utf-8").splitlines()
    print(*translate(backbone, lines, dtype, int(batch)), sep="\n")
