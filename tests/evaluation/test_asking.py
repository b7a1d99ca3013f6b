"""A data set's protocol, from the prompts to the report. Scores are checked against prompts written out here."""

import json
from pathlib import Path

import pytest
from transformers import GPT2Model

from robustqa import Item, benchmark, dry_run, leaderboard, load_run, report
from robustqa.errors import SpecError
from robustqa.models import MODELS
from robustqa.models.hf import CausalLM, loaded
from tests.support import protocols, reference
from tests.support.chat_server import completion, serving

LIST = "Which is big?\nA. eel\nB. a large whale\nAnswer:"
TEXTS = (" eel", " a large whale")
CHAT = "{% for m in messages %}[{{ m.role }}] {{ m.content }}\n{% endfor %}[assistant]\n"


@pytest.fixture(autouse=True)
def _made_up_benchmarks(monkeypatch):
    protocols.register(monkeypatch)


@pytest.fixture(scope="module")
def folder(tiny):
    """A model with a chat template, which `causal:` must not use."""
    made = tiny("causal", "gpt2", seed=20)
    (made / "chat_template.jinja").write_text(CHAT)
    return made


def scores(run, dataset=None):
    return [line["scores"] for line in run.predictions if dataset in (None, line["dataset"])]


def expected(folder, prompt, continuations=(" A", " B"), *, by_characters=False):
    values = [reference.log_likelihood(folder, prompt, text) for text in continuations]
    lengths = [len(text) - 1 if by_characters else 1 for text in continuations]
    return pytest.approx([value / length for value, length in zip(values, lengths, strict=True)], abs=1e-3)


def sent(server, data, keys="", attacks="clean"):
    server.requests.clear()
    run = benchmark(data, server.spec + keys, attacks, cache=False)
    return run, sorted([message["content"] for message in request["messages"]] for *_, request in server.requests)


def test_each_data_set_is_asked_in_its_own_way_by_one_loaded_model(folder, monkeypatch):
    made, original = [], loaded.LoadedModel.__init__
    monkeypatch.setattr(loaded.LoadedModel, "__init__", lambda *a, **k: made.append(original(*a, **k)))
    run = benchmark(["exam", "story", "pronouns", "essay"], f"causal:{folder}", "clean", out="run")
    assert len(made) == 1
    about = [f"Questions about {subject}.\n\n{LIST}" for subject in ("sea life", "zoos")]
    assert scores(run, "exam") == [expected(folder, prompt) for prompt in about]
    assert scores(run, "story") == [expected(folder, "Once.\n\nThe net held", TEXTS, by_characters=True)]
    rests = [reference.log_likelihood(folder, f"The net broke, as{text}", " was big.") for text in TEXTS]
    assert scores(run, "pronouns") == [pytest.approx(rests, abs=1e-3)]
    prompt = "Reason about zoos.\nQuestion:\nWhich is big?\nA. eel\nB. a large whale\nAnswer: Think."
    assert run.predictions[-1]["response"] == reference.written("AutoModelForCausalLM", folder, prompt, 3)

    stored = load_run("run")
    assert [stored.scale_of(cell) for cell in stored.cells] == ["log", "log", "log", "vote"]
    for words in ("letters", "norm=char", "norm=sum", "generate"):
        assert f'"causal, {words}"' in leaderboard(stored, "csv")
    sentence = "scored by the likelihood of each option&#39;s letter in a list, in the benchmark&#39;s own prompt, with"
    assert sentence in report(stored, "html")
    for form in ("markdown", "latex"):
        assert "with no chat template and a line on the subject." in report(stored, form, details=True)
    previews = dry_run(["exam", "story"], f"causal:{folder}", "clean")
    assert [(preview.unit, preview.cached) for preview in previews] == [("question", 2), ("option", 2)]


def test_shots_are_the_first_of_the_items_own_subject(folder):
    run = benchmark(["exam", "story", "pronouns"], f"causal:{folder},shots=1", "clean")
    shown = "Questions about {}.\n\n{}\nA. no\nB. yes\nAnswer: B\n\n" + LIST
    prompts = shown.format("sea life", "Two?"), shown.format("zoos", "One?")
    assert scores(run, "exam") == [expected(folder, prompt) for prompt in prompts]
    assert scores(run, "story") == [expected(folder, "One? yes\n\nOnce.\n\nThe net held", TEXTS, by_characters=True)]
    contexts = [f"It sank, and we fled.\n\nThe net broke, as{text}" for text in TEXTS]
    rests = [reference.log_likelihood(folder, context, " was big.") for context in contexts]
    assert scores(run, "pronouns") == [pytest.approx(rests, abs=1e-3)]


@pytest.mark.parametrize("subjects", [1, 12])
def test_a_dry_runs_sample_counts_worked_examples_as_often_as_the_model_reads_them(folder, monkeypatch, subjects):
    names = [f"topic {number}" for number in range(subjects)]
    items = [protocols.item(f"Is {number} big?", names[number % subjects]) for number in range(300, 600)]
    monkeypatch.setattr(protocols.Exam, "read", lambda _: items)
    monkeypatch.setattr(protocols.Exam, "examples", lambda _: [protocols.item("Why? " * 60, name) for name in names])
    [preview] = dry_run("exam", spec := f"causal:{folder},shots=1", "answer-position")
    read, forward = [], GPT2Model.forward

    def counting(self, input_ids, **keys):
        read.append(input_ids.numel())
        return forward(self, input_ids, **keys)

    monkeypatch.setattr(GPT2Model, "forward", counting)
    benchmark("exam", spec, "answer-position")
    assert preview.sampled == 49 + subjects
    assert preview.tokens == pytest.approx(sum(read), rel=0.1)


def test_the_protocol_follows_attacked_items_and_stays_out_of_their_hashes(folder):
    run = benchmark("exam", f"causal:{folder}", "answer-position")
    swapped = "Questions about zoos.\n\nWhich is big?\nA. a large whale\nB. eel\nAnswer:"
    assert expected(folder, swapped) in scores(run)
    plain = Item(question="Which is big?", options=["eel", "a large whale"], answer=1)
    assert run.results.datasets[0].hashes == [plain.content_hash] * 2


def test_a_key_wins_even_at_its_default(folder):
    spec = f"causal:{folder},norm=sum,style=likelihood"
    assert MODELS.build(spec).spec == spec
    prompt = "Questions about sea life.\n\nQuestion: Which is big?\nAnswer:"
    assert scores(benchmark("exam", spec, "clean"))[0] == expected(folder, prompt, TEXTS)
    own = benchmark("exam", f"causal:{folder},template=Q: {{question}} A:", "clean")
    assert scores(own)[1] == expected(folder, "Questions about zoos.\n\nQ: Which is big? A:", TEXTS, by_characters=True)
    [preview] = dry_run("exam", f"causal:{folder},chat=auto", "clean")
    assert "[user] Questions about sea life." in preview.inputs[0]


def test_a_chat_model_is_asked_by_letters_or_for_its_reasoning(folder, monkeypatch):
    monkeypatch.setattr(CausalLM, "is_chat_model", True)
    run = benchmark(["story", "essay"], f"causal:{folder},max_new_tokens=1", "clean")
    told = "[user] Choose the right option, and reply with its letter.\nWhat follows?\nThe net held\n"
    assert scores(run, "story") == [expected(folder, f"{told}A. eel\nB. a large whale\n[assistant]")]
    assert "its reasoning and then its answer, in the benchmark's own prompt, with its chat template" in report(
        run, "markdown"
    )


def test_an_endpoint_writes_with_the_subject_the_shots_and_the_reasoning_instruction():
    with serving() as server:
        told = "Choose the right option, and reply with its letter.\nQuestion: "
        first = f"Questions about sea life.\n\n{told}Two?\nA. no\nB. yes\nAnswer:"
        assert sent(server, "exam", ",shots=1")[1][0] == [first, "B", told + LIST]
        server.reply = lambda _: completion("Question: is it the eel? No.\n\nThe answer is (B).")
        run, conversations = sent(server, "essay", ",shots=1")
    first = "Reason about zoos.\nQuestion:\nOne?\nA. no\nB. yes\nAnswer: Think."
    assert (conversations[0][:2], run.cells[0].accuracy) == ([first, "So the answer is (B)."], 1)


def test_own_items_are_normalised_by_characters_unless_they_have_a_blank(folder):
    items = [protocols.item("Which is big?"), protocols.item("It was @placeholder here.")]
    run = benchmark(items, f"causal:{folder}", "clean")
    plain = expected(folder, "Question: Which is big?\nAnswer:", TEXTS, by_characters=True)
    assert scores(run) == [plain, pytest.approx(reference.causal(folder, items[1]), abs=1e-3)]
    assert "causal, norm=char, sum for blanks" in leaderboard(run)
    cases = [("sample", ""), (items[1:], ""), (items[:1], ",norm=sum"), (items[:1], "")]
    runs = [benchmark(data, f"causal:{folder}{keys}", "clean", limit=1) for data, keys in cases]
    *summed, by_characters = (one.results.models[0].fingerprint for one in runs)
    assert len({*summed}) == 1 < len({*summed, by_characters})


def test_an_ensembles_members_are_each_asked_as_they_are_alone(folder):
    alone = benchmark(["exam", "story"], f"causal:{folder}", "clean")
    twice = benchmark(["exam", "story"], f"ensemble:[causal:{folder}][causal:{folder},weight=2]", "clean")
    assert scores(twice) == list(map(pytest.approx, scores(alone)))
    assert "Its members were scored by the likelihood of each option's letter" in report(twice, "markdown")


@pytest.mark.parametrize(
    ("data", "keys", "message"),
    [
        ("sample", "shots=1", "sample has no worked examples of its own, so shots needs examples=DATA"),
        ("exam", "shots=3", "exam has only 2 worked examples about sea life"),
        ("story", "system=Hello", "on story, system has no effect without style=letters or style=generate"),
        ("exam", "max_new_tokens=9", "on exam, max_new_tokens has no effect without style=generate"),
        ("essay", "norm=pmi", "on essay, norm has no effect without style=likelihood"),
    ],
)
def test_keys_that_the_data_cannot_serve_are_refused(data, keys, message):
    with pytest.raises(SpecError, match=message):
        benchmark(data, f"causal:org/model,{keys}", "clean")


def test_the_examples_own_split_is_refused(monkeypatch):
    monkeypatch.setattr(protocols.Exam, "read", protocols.Exam.examples)
    with pytest.raises(SpecError, match="exam has its worked examples among its items"):
        benchmark("exam", "causal:org/model,shots=1", "clean")


def test_compare_warns_when_the_runs_asked_differently(folder, cli):
    def warning(baseline, candidate):
        return " ".join(cli("compare", baseline, candidate).stdout.split()).partition("The runs asked")[2]

    runs = {
        "char": "",
        "same": ",norm=char",
        "sum": ",norm=sum",
        "q": ",template=Q: {question}",
        "r": ",template={question}",
    }
    for name, keys in runs.items():
        benchmark([protocols.item("Which is big?")], f"causal:{folder}{keys}", "clean", out=name)
    assert not warning("char", "same")
    assert "The wording or settings differ." in warning("q", "r")
    stated = warning("sum", "char")
    assert "In the baseline it was scored by the log-likelihood of each option's text, summed over" in stated

    old = json.loads(Path("sum/results.json").read_text())
    del old["models"][0]["asked"]
    Path("old.json").write_text(json.dumps(old))
    assert (warning("old.json", "char"), warning("old.json", "sum")) == (stated, "")
    assert "The model was" not in report("old.json")
