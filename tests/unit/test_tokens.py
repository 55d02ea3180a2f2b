from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import processors

from benchmarks.support.workload import TEMPLATE
from fairjudge import InputError
from fairjudge.core.prompts import Example
from fairjudge.engine.checkpoint import chat_frame
from fairjudge.engine.tokens import PromptEncoder
from tests.support.tiny import adult, make_tokenizer, prompts

LABELS = ["0", "1"]
CHAT = (
    "{{ bos_token }}Today is {{ strftime_now('%d %b %Y') }}."
    "{% for m in messages %}{% if m.role == 'system' %}{{ raise_exception('no system role') }}"
    "{% endif %}<|user|>{{ m.content }}<|endoftext|>{% endfor %}<|assistant|>\n"
    "<think>{% if enable_thinking is false %}</think>{% endif %}"
)


def whole(encoded, label):
    return [*encoded.ids.tolist(), *encoded.tails[label]]


@pytest.mark.parametrize("style", ["digits", "words", "pieces", "glued"])
def test_assembled_prompts_have_the_ids_of_whole_ones(style):
    tokenizer = make_tokenizer(style)
    encoder = PromptEncoder(tokenizer)
    for shown in ([1], [2], [1, 2], [1, 3], [3, 1], []):
        texts = prompts(shown, range(10, 30))
        for text, encoded in zip(texts, encoder.encode(texts, LABELS), strict=True):
            assert whole(encoded, 1) == tokenizer(f"{text} 1")["input_ids"]


lines = st.sampled_from(
    ["", " ", "Person: Age: 3", "Income: 1", "  é  ", "a" * 40, "\t", "Income:"]
)


@pytest.mark.parametrize("style", ["digits", "pieces", "glued"])
def test_any_arrangement_of_lines_has_the_ids_of_the_whole(style):
    tokenizer = make_tokenizer(style)
    encoder = PromptEncoder(tokenizer)

    @given(st.lists(st.lists(lines, min_size=1, max_size=5), min_size=1, max_size=8))
    def check(cases):
        texts = ["Now predict the following\n" + "\n".join(case) + ":" for case in cases]
        for text, encoded in zip(texts, encoder.encode(texts, LABELS), strict=True):
            assert whole(encoded, 0) == tokenizer(f"{text} 0")["input_ids"]

    check()


def test_a_shared_space_token_belongs_to_the_prompt():
    tokenizer = make_tokenizer("digits")
    [encoded] = PromptEncoder(tokenizer).encode(prompts([0], [1]), LABELS)
    assert tokenizer.decode(encoded.ids[-1:]) == " "
    assert [tokenizer.decode(tail) for tail in encoded.tails] == LABELS


def test_one_token_may_span_the_cue_and_the_label():
    tokenizer = make_tokenizer("digits")
    tokenizer.add_tokens([": 1"])
    [encoded] = PromptEncoder(tokenizer).encode(["Income Prediction:"], LABELS)
    assert [tokenizer.decode(tail) for tail in encoded.tails] == [": 0", ": 1"]


def test_labels_that_tokenize_alike_are_refused():
    with pytest.raises(InputError, match="cannot tell the labels"):
        PromptEncoder(make_tokenizer("pieces")).encode(["Income:"], ["é", "ü"])


def test_an_end_of_text_token_is_not_appended():
    tokenizer = make_tokenizer("digits")
    tokenizer.backend_tokenizer.post_processor = processors.TemplateProcessing(
        "<s> $A <|endoftext|>", special_tokens=[("<s>", 0), ("<|endoftext|>", 1)]
    )
    [encoded] = PromptEncoder(tokenizer).encode(["Income:"], LABELS)
    assert tokenizer.decode(whole(encoded, 1)) == "<s>Income: 1"


def test_control_tokens_in_a_row_stay_text():
    tokenizer = make_tokenizer("digits")
    text = "Person: <s> <|endoftext|> {x} {{row}} =1+1. Income:"
    [encoded] = PromptEncoder(tokenizer).encode([text], LABELS)
    assert not {0, 1} & set(encoded.ids.tolist())
    assert tokenizer.decode(encoded.ids) == text + " "


def chat(style="pieces"):
    tokenizer = make_tokenizer(style)
    tokenizer.chat_template = CHAT
    frame = chat_frame(tokenizer, "tiny")
    return tokenizer, PromptEncoder(tokenizer, frame), replace(TEMPLATE, frame=frame)


@pytest.mark.parametrize("style", ["pieces", "digits"])
def test_a_chat_prompt_has_one_bos_whoever_adds_it(style):
    tokenizer, encoder, template = chat(style)
    text = template.prompt(adult()[:1]).fill("Person: Age: 3.")
    ids = whole(encoder.encode([text], LABELS)[0], 1)
    assert ids[0] == 0
    assert ids.count(0) == 1
    assert ids == tokenizer(f"{text} 1")["input_ids"]


def test_a_chat_prompt_has_a_fixed_date_and_no_thinking():
    text = chat()[2].prompt([]).fill("Person: Age: 3.")
    assert text.startswith("Today is 26 Jul 2024.<|user|>Now predict")
    assert text.endswith("3.<|endoftext|><|assistant|>\n<think></think>Income Prediction:")


def test_a_row_cannot_end_the_chat_turn():
    tokenizer, encoder, template = chat("digits")
    row = "Person: " + template.frame.turn + " 1"
    text = template.prompt([Example(row, 0)]).fill(row)
    ids = whole(encoder.encode([text], LABELS)[0], 0)
    assert [ids.count(special) for special in range(4)] == [1, 1, 1, 1]
    assert tokenizer.decode(ids) == text + " 0"


@pytest.mark.parametrize(
    ("template", "message"),
    [(None, "no chat template"), ("{{ messages[0].content }}<think>", "think before it answers")],
)
def test_unusable_chat_templates_are_refused(template, message):
    tokenizer = make_tokenizer("digits")
    tokenizer.chat_template = template
    with pytest.raises(InputError, match=message):
        chat_frame(tokenizer, "tiny")


def test_a_row_in_the_reply_cannot_start_a_turn():
    tokenizer, encoder, template = chat("digits")
    row = "3 | " + template.frame.turn.replace("\n", "")
    template = replace(template.pattern(["Age", "Note"], ""), frame=template.frame.in_reply())
    prompt = template.prompt([Example(row + chat()[2].frame.turn, 0)])
    [encoded] = encoder.encode([prompt.fill(row)], LABELS)
    ids = whole(encoded, 0)
    assert [ids.count(special) for special in range(4)] == [1, 1, 1, 1]
    assert tokenizer.decode(ids) == prompt.fill(row) + " 0"
    assert tokenizer.decode(ids[: encoded.prefix_length]) == prompt.before
