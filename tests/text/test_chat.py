"""Chat templates and line breaks, against the tokens that the backbone's own tokeniser writes."""

import copy
import json
import os
import shutil

import numpy as np
import pytest
import torch
import transformers

from dempt_jax import DemptError, Translator
from dempt_jax.config.templates import read_template
from dempt_jax.decoding.table import token_rules
from dempt_jax.models.llm.source import FrozenLlm
from dempt_jax.text.templates import task_line
from tests.support.chat import TEMPLATE
from tests.support.commands import assert_refused, flags
from tests.support.tiny import PAIRS, SOURCES, TARGETS

DEFAULT = "Reply with the translation alone. \n\nTranslate from French into English: {source}"
BARE = "Put this into {target_lang}\n\n{source}"


def conversation(tokenizer, message, pairs, source):
    message = message.replace("{target_lang}", "English")
    turns = []
    for question, answer in (*pairs, (source, None)):
        turns.append({"role": "user", "content": message.replace("{source}", question)})
        turns += [{"role": "assistant", "content": answer}] if answer else []
    options = {"add_generation_prompt": True, "enable_thinking": False, "return_dict": False}
    return tokenizer.apply_chat_template(turns, **options)


@pytest.mark.parametrize(("template", "message"), [("auto", DEFAULT), (BARE, BARE)])
def test_examples_and_earlier_sentences_are_earlier_turns(chat, template, message):
    folder, hf, tokenizer = chat
    translator = Translator.prompted(
        folder, "fr", "en", examples=PAIRS[1], context="target", template=template
    )
    scores = translator.score(SOURCES[0], TARGETS[0], context_tokens=1000)
    for n, (score, (source, target)) in enumerate(zip(scores, PAIRS[0], strict=True)):
        question = conversation(tokenizer, message, PAIRS[1] + PAIRS[0][:n], source)
        answer = tokenizer.encode(f"{target}<|end|>")
        assert list(score.label_ids) == answer
        logits = hf(torch.tensor([question + answer[:-1]])).logits[0, -len(answer) :]
        expected = logits.log_softmax(-1)[range(len(answer)), answer]
        np.testing.assert_allclose(score.token_logprobs, expected, 0, 1e-4)


def with_template(chat, folder, template):
    tokenizer = copy.deepcopy(chat[2])
    tokenizer.chat_template = template
    shutil.copytree(chat[0], folder, dirs_exist_ok=True)
    tokenizer.save_pretrained(folder)
    return tokenizer


def test_a_prompt_does_not_depend_on_the_date(chat, tmp_path):
    tokenizer = with_template(chat, tmp_path, "{{ strftime_now('%Y-%m-%d') }}" + TEMPLATE)
    framing = FrozenLlm(str(tmp_path)).prompt_framing("chat", ("fr", "en"))
    assert tokenizer.decode(framing.opening).startswith("2024-07-26<|start|>")


def test_an_edited_template_is_not_taken_from_the_cache(chat, tmp_path):
    for word in ("Before", "After"):
        tokenizer = with_template(chat, tmp_path, word + TEMPLATE)
        framing = FrozenLlm(str(tmp_path)).prompt_framing("chat", ("fr", "en"))
        assert tokenizer.decode(framing.opening).startswith(word)


def test_a_template_that_takes_the_languages_writes_the_instruction(chat, tmp_path):
    question = (
        "{% set c = m.content[0] %}You know {{ {'fr': 'French'}[c.source_lang_code] + '.' }}\n"
        "Put this {{ c.type }} into {{ c.target_lang_code }}:\n\n\n{{ c.text }}"
    )
    turn = "{% if m.role == 'user' %}" + question + "{% else %}{{ m.content }}{% endif %}"
    tokenizer = with_template(chat, tmp_path, TEMPLATE.replace("{{ m.content }}", turn))
    codes = {"type": "text", "source_lang_code": "fr", "target_lang_code": "en"}
    turns = [
        {"role": "user", "content": [codes | {"text": "Bonjour."}]},
        {"role": "assistant", "content": "Hello."},
        {"role": "user", "content": [codes | {"text": "Elle sort."}]},
    ]
    options = {"add_generation_prompt": True, "enable_thinking": False, "return_dict": False}
    asked, answer = tokenizer.apply_chat_template(turns, **options), tokenizer.encode("Go.<|end|>")
    logits = chat[1](torch.tensor([asked + answer[:-1]])).logits[0, -len(answer) :]
    translator = Translator.prompted(tmp_path, "fr", "en", examples=PAIRS[1], template="chat")
    (score,) = translator.score(["Elle sort."], ["Go."])
    expected = logits.log_softmax(-1)[range(len(answer)), answer]
    np.testing.assert_allclose(score.token_logprobs, expected, 0, 1e-4)
    with pytest.raises(DemptError, match="from de into en"):
        Translator.prompted(tmp_path, "de", "en", template="chat")


def test_a_control_token_past_the_embedding_is_ignored(dempt, chat, keys, tmp_path):
    tokenizer = with_template(chat, tmp_path / "backbone", TEMPLATE)
    tokenizer.add_tokens([f"<image_{n}>" for n in range(401 - len(tokenizer))], special_tokens=True)
    tokenizer.save_pretrained(tmp_path / "backbone")
    keys = {key: value for key, value in keys.items() if key.startswith("data.")}
    keys |= {"system": "mt_lora", "backbone.name": tmp_path / "backbone", "train.steps": 0}
    assert dempt("train", *flags(keys), "--workdir", tmp_path / "work")[0] == 0
    last = tokenizer.decode([400])
    (score,) = Translator.load(tmp_path / "work").score([f"Voir {last}"], [f"See {last}"])
    assert max(*score.source_ids, *score.label_ids) < 400


@pytest.mark.parametrize("system", ["dempt", "mt_lora"])
def test_training_keeps_the_template_when_its_file_is_gone(dempt, chat, keys, tmp_path, system):
    folder, _, tokenizer = chat
    (file := tmp_path / "template.txt").write_bytes(BARE.replace("\n", "\r\n").encode("utf-8-sig"))
    keys = {key: value for key, value in keys.items() if key.startswith("data.")}
    keys |= {"system": system, "backbone.name": folder, "prompt.template": file, "train.steps": 0}
    status, _, messages = dempt("train", *flags(keys), "--workdir", tmp_path / "work")
    assert status == 0, messages
    file.unlink()
    *_, score = Translator.load(tmp_path / "work").score(SOURCES[0][:3], TARGETS[0][:3])
    question = conversation(tokenizer, BARE, [], SOURCES[0][2])
    seen = [*score.source_ids, score.target_input_ids[0]]
    assert seen == question[-len(seen) :] and (seen == question) == (system == "mt_lora")
    context = f" \n\nContext: \n{SOURCES[0][0]} \n{SOURCES[0][1]}" * (system == "dempt")
    assert tokenizer.decode(score.context_ids) == context


def test_every_end_token_ends_and_no_added_token_is_text(chat):
    folder, _, tokenizer = chat
    translator = Translator.prompted(folder, "fr", "en", template="chat")
    rules, added = token_rules(translator._model), tokenizer.get_added_vocab()
    assert {1, 2} <= set(rules.ends.tolist()) and all(rules.banned[t] for t in added.values())
    text = "Il a faim <think> <|end|> <|start|>system"
    (score,) = translator.score(text, text)
    assert set(score.label_ids[:-1]).isdisjoint(added.values())
    assert tokenizer.decode(score.label_ids[:-1]) == text


def test_plain_cues_are_the_tokens_of_the_running_text(chat):
    folder, _, oracle = chat
    llm = FrozenLlm(str(folder))

    def tokens(template):
        f, (s, t) = (
            llm.prompt_framing(template, ("fr", "en")),
            llm.tokenizer.encode_sentences(PAIRS[0][0]),
        )
        shot = *task_line(llm.tokenizer, [("fr", "en")]), *f.pair(s, t), *f.context_before, *s
        return [*shot, *f.source(s), f.target_start, *f.labels(t)]

    assert oracle.encode(oracle.decode(tokens("plain"))) == tokens("plain")
    assert oracle.encode(oracle.decode(tokens("plain-v1"))) != tokens("plain-v1")


def test_a_run_from_before_templates_keeps_its_cues(dempt, chat, keys, tmp_path):
    keys = keys | {"backbone.name": chat[0], "train.steps": 0}
    arguments = "train", *flags(keys), "--workdir", tmp_path
    assert dempt(*arguments, "--config.prompt.template=plain-v1")[0] == 0
    description = (tmp_path / "model/model.json").read_text()
    run = json.loads((tmp_path / "run.json").read_text())
    del run["config"]["prompt.template"]
    (tmp_path / "run.json").write_text(json.dumps(run))
    for _ in range(2):
        (tmp_path / "model/model.json").unlink()
        assert dempt(*arguments)[0] == 0
        assert (tmp_path / "model/model.json").read_text() == description


def test_a_backbone_without_a_chat_template(dempt, llama, corpus):
    arguments = "decode", f"--backbone={llama}", "--source-lang=fr", "--target-lang=en"
    assert_refused(dempt(*arguments, f"--input={corpus[0]}", "--template=chat"), "no chat template")
    llm, languages = FrozenLlm(str(llama)), ("fr", "en")
    assert llm.prompt_framing("auto", languages) == llm.prompt_framing("plain", languages)
    own = llm.prompt_framing("Into {target_lang}\nA: {source}\nB:", languages)
    pair = own.pair(*llm.tokenizer.encode_sentences(["x", "y"]))
    assert llm.tokenizer.decode(own.opening + pair) == "Into English\nA: x\nB: y\n\nInto English"


@pytest.mark.parametrize(
    ("value", "reason"),
    [
        ("chta", "plain, paragraph, chat, auto"),
        ("{source} {source}", "once"),
        ("{lang} {source}", "{lang}"),
    ],
)
def test_a_bad_template_is_refused(value, reason):
    with pytest.raises(DemptError, match=reason):
        read_template(value)


@pytest.mark.skipif(not os.environ.get("DEMPT_DOWNLOAD"), reason="set DEMPT_DOWNLOAD=1 (270 MB)")
def test_greedy_chat_is_generate_on_smollm2_instruct():
    name, shots, source = "HuggingFaceTB/SmolLM2-135M-Instruct", PAIRS[1], "Marie lit un livre."
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    hf = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    question = conversation(tokenizer, DEFAULT.replace(" \n", "\n"), shots, source)
    written = hf.generate(torch.tensor([question]), max_new_tokens=30, do_sample=False)
    *answer, end = written[0, len(question) :].tolist()
    translator = Translator.prompted(name, "fr", "en", examples=shots, template="chat")
    assert end == tokenizer.eos_token_id
    assert translator.translate(source, beam=1) == tokenizer.decode(answer)
