import json
import shutil
import subprocess
import sys
import zipfile
from dataclasses import replace
from pathlib import Path

import pytest
import torch
import transformers

from robustqa import Item, RobustQAError, benchmark, save_items, train
from robustqa.language.conceptnet.store import default_store
from robustqa.models import MODELS
from robustqa.models.acp import method
from robustqa.models.base import Runtime
from robustqa.models.word_vectors import default_glove
from tests.support.graphs import ANIMALS, ITEMS, PLACES, SOURCES, stock, write_graphs
from tests.support.training import KILLED_AT_STEP_5, STILL, largest_gap, losses, record, scores


@pytest.fixture(autouse=True)
def _sources(warm_cache):
    stock(PLACES)
    write_graphs("questions.amr", lambda n: "live-01")
    vectors = torch.randn(len(ANIMALS + PLACES), 8, generator=torch.Generator().manual_seed(0)).tolist()
    rows = zip(ANIMALS + PLACES, vectors, strict=True)
    Path("vectors.txt").write_text("".join(f"{word} {' '.join(map(str, vector))}\n" for word, vector in rows))


@pytest.fixture
def encoder(tiny):
    return tiny("mlm", "bert", noise=0.1)


def fitted(encoder, keys=SOURCES, items=ITEMS, out="out", **settings):
    return train(
        f"acp:{encoder},{keys}", items, out, **{"dev": items, "drop_overlap": False, "epochs": 2, "lr": 0.01} | settings
    )


def test_the_graph_alone_can_change_the_ranking(tiny):
    encoder = tiny("mlm", "electra", "bert", embedding_size=16, noise=1.0, **STILL)
    # An uncased encoder cannot tell these two questions apart. Only their graphs differ.
    Path("two.amr").write_text("# ::snt WHICH?\n(o / otter)\n\n# ::snt which?\n(c / camel)\n")
    items = [Item(question=text, options=["river", "desert"], answer=n) for n, text in enumerate(["WHICH?", "which?"])]
    out = fitted(encoder, "amr=two.amr,glove=vectors.txt", items * 160, dev=items, epochs=8, lr=0.003)
    assert benchmark(items, out, "clean").cell().accuracy == 1
    Path("two.amr").write_text("# ::snt WHICH?\n(c / camel)\n\n# ::snt which?\n(o / otter)\n")
    assert benchmark(items, out, "clean").cell().accuracy == 0


@pytest.mark.parametrize("keys", [f"variant=option-aware,{SOURCES}", "variant=edge-counts"])
def test_links_answer_unseen_questions_and_follow_the_store(encoder, keys):
    out = fitted(encoder, keys, ITEMS[:8], epochs=30, lr=0.003)
    assert benchmark(ITEMS[8:], out, "clean").cell().accuracy == 1
    stock(PLACES[-1:] + PLACES[:-1], "shifted")
    shifted = benchmark(ITEMS[8:], "out,conceptnet=shifted", "clean")
    assert shifted.cell().accuracy == 0
    assert any("was trained with a ConceptNet store of" in warning.text for warning in shifted.results.warnings)


@pytest.mark.parametrize(
    ("architecture", "tokenizer", "keys"),
    [
        ("bert", "bert", SOURCES),
        ("electra", "bert", f"{SOURCES},variant=option-aware,size=paper"),
        ("roberta", "roberta", "glove=vectors.txt,graph=cn-full"),
        ("albert", "albert", "glove=vectors.txt,graph=amr,variant=option-aware"),
        ("bert", "bert", "variant=edge-counts"),
    ],
)
def test_a_reloaded_checkpoint_scores_the_same_whatever_the_rivals(tiny, architecture, tokenizer, keys):
    out = fitted(tiny("mlm", architecture, tokenizer, noise=0.1), keys, lr=0.002, epochs=3)
    run = benchmark(ITEMS, out, "clean", cache=False)
    assert run.cell().accuracy == pytest.approx(max(epoch["dev_accuracy"] for epoch in record(out)["epochs"]))
    item = replace(ITEMS[3], options=["a very long third option", "camel", ITEMS[3].options[1]], answer=2)
    alone = benchmark([item], out, "clean", cache=False).predictions[0]["scores"]
    assert alone[2] == pytest.approx(run.predictions[3]["scores"][1], abs=1e-5)
    assert len(set(alone)) == 3
    _, report = transformers.AutoModel.from_pretrained(out, output_loading_info=True)
    assert not report["missing_keys"]


def test_the_papers_size_has_its_settings(encoder):
    found = record(train(f"acp:{encoder},size=paper,{SOURCES}", ITEMS, "out", epochs=1))
    assert (found["training"]["lr"], found["training"]["batch_size"]) == (3e-5, 64)
    assert json.loads(Path("out/acp.json").read_text())["sizes"]["width"] == 512


def test_a_killed_run_ends_where_an_unbroken_one_does(encoder, cli):
    save_items(ITEMS, "items.jsonl")
    command = ["train", f"acp:{encoder},variant=option-aware,{SOURCES}", "-d", "items.jsonl", "--dev", "items.jsonl"]
    command += ["--keep-overlap", "--epochs", "4", "--lr", "0.01", "--batch-size", "4"]
    assert subprocess.run([sys.executable, "-c", KILLED_AT_STEP_5, *command, "--out", "broken"]).returncode == -9
    stock(PLACES[::-1])
    assert "differs in ConceptNet store" in cli(*command, "--out", "broken").stderr
    stock(PLACES)
    assert "Resuming after step 5" in cli(*command, "--out", "broken").stderr
    assert "12 acp-arg graphs, of 4 nodes at the median" in cli(*command).stderr
    (whole,) = Path("runs").iterdir()
    assert record("broken") == record(whole)
    assert largest_gap("broken", whole) == 0
    assert losses(whole)[-1] < losses(whole)[0]


def test_training_goes_on_from_a_checkpoint(encoder):
    first = fitted(encoder, out="first")
    Path("vectors.txt").unlink()
    second = train(first, ITEMS, "second", epochs=1, lr=1e-9)
    assert scores(ITEMS, second) == [pytest.approx(row, abs=1e-5) for row in scores(ITEMS, first)]
    assert record(second)["resources"] == record(first)["resources"]


def test_relations_that_training_never_met_are_named_and_further_training_learns_them(encoder, caplog):
    first = fitted(encoder, f"{SOURCES},graph=amr", out="first")
    scores(ITEMS, "first,graph=acp-arg")
    assert "never saw the relations of 33% of these graphs' edges (AtLocation)" in caplog.text
    train("first,graph=acp-arg", ITEMS, "second", epochs=1, lr=1e-9)
    assert json.loads(Path("second/acp.json").read_text())["relations"] == [":ARG0", ":location", "AtLocation"]
    assert scores(ITEMS, "second,graph=amr") == [pytest.approx(row, abs=1e-5) for row in scores(ITEMS, first)]


def test_a_graph_found_by_id_is_not_cached_by_text_and_a_strangers_gets_a_warning(encoder, caplog):
    out = fitted(encoder)
    assert scores([replace(ITEMS[0], id="q1")], out) != scores(ITEMS[:1], out)
    assert "another data set's" not in caplog.text
    scores([replace(ITEMS[0], question="What melts ice?")], out)
    assert "are the ids another data set's?" in caplog.text


def test_a_checkpoint_says_which_store_or_parser_it_lacks(encoder, caplog):
    expected = scores(ITEMS, fitted(encoder))
    shutil.move(default_store(), "moved")
    with pytest.raises(RobustQAError, match=r"store of 12 edges from triples\.csv .* no store at .*conceptnet import"):
        scores(ITEMS, "out")
    stock(PLACES[::-1])
    fitted(encoder)
    assert "the ConceptNet store has changed since out was trained" in caplog.text
    with pytest.raises(RobustQAError, match=r"holds 12 edges .* add conceptnet=STORE"):
        scores(ITEMS, "out")
    shutil.move("questions.amr", "moved.amr")
    with pytest.raises(RobustQAError, match=r"trained with the AMR parser file:.*questions\.amr, but .*amr=SOURCE"):
        scores(ITEMS, "out,conceptnet=moved")
    caplog.clear()
    assert scores(ITEMS, "out,conceptnet=moved,amr=moved.amr") == expected
    assert "was trained with" not in caplog.text
    write_graphs("other.amr", lambda n: "sleep-01")
    assert scores(ITEMS, "out,conceptnet=moved,amr=other.amr") != expected
    assert "was trained with the AMR parser" in caplog.text


def test_a_run_does_not_say_where_a_checkpoints_files_lie(encoder, monkeypatch):
    stock(PLACES, "own.sqlite")
    glove = Path("vectors.txt").resolve()
    keys = f"amr=questions.amr,conceptnet=own.sqlite,glove={glove},expand=context,selector={encoder}"
    fitted(encoder, keys, epochs=1)
    settings = benchmark(ITEMS, "out", "clean", out="run").results.models[0].settings
    expected = ["file:questions.amr", "own.sqlite", "vectors.txt", Path(encoder).name]
    assert [settings[key] for key in ("amr", "conceptnet", "glove", "selector")] == expected
    write_graphs("other.amr", lambda n: "sleep-01")
    benchmark(ITEMS, "out,amr=other.amr", "clean", out="warned")
    warned = Path("warned/results.json").read_text()
    assert "parser file:questions.amr, and now has file:other.amr" in warned
    assert Path.cwd().name not in warned + Path("run/results.json").read_text()
    Path("own.sqlite").unlink()
    default_store().unlink()
    monkeypatch.setenv("HOME", str(Path.cwd()))
    with pytest.raises(RobustQAError):
        benchmark(ITEMS, ["out", "longest"], "clean", out="failed")
    assert "there is no store at ~/own.sqlite" in Path("failed/results.json").read_text()


def test_an_attacked_question_does_not_borrow_the_clean_ones_graph(encoder):
    out = fitted(encoder)
    assert benchmark(ITEMS, out, "srl").cell("srl").changed == len(ITEMS)
    changed = replace(ITEMS[0], question="Where does the otter not live?", attack={"name": "x", "changed": True})
    with pytest.raises(RobustQAError, match="no graph for 'Where does the otter not live"):
        scores([changed], out)


def test_a_dry_run_shows_the_graph_and_the_links(encoder, cli):
    save_items(ITEMS, "items.jsonl")
    out = fitted(encoder, f"variant=option-aware,{SOURCES}")
    shown = " ".join(cli("benchmark", "-d", "items.jsonl", "-m", out, "-a", "clean", "--dry-run").stdout.split())
    assert "a graph of 4 nodes: live-01, otter, amr-unknown, river" in shown
    assert "links of 'hive': none" in shown


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ("acp:ENCODER", "is not a trained acp model"),
        ("out,size=paper", "size was fixed"),
        ("acp:ENCODER,variant=edge-counts,graph=amr", "graph has no effect"),
    ],
)
def test_bad_specs_are_refused(encoder, spec, cause):
    fitted(encoder, epochs=1)
    with pytest.raises(RobustQAError, match=cause):
        scores(ITEMS, spec.replace("ENCODER", str(encoder)))


def test_glove_comes_from_the_data_folder_or_else_from_the_hubs_archive(monkeypatch):
    monkeypatch.setenv("ROBUSTQA_CACHE", "own-cache")
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda repository, name: name)
    with pytest.raises(RobustQAError, match="add glove=FILE"):
        default_glove()
    with zipfile.ZipFile("glove.6B.zip", "w") as archive:
        archive.write("vectors.txt", "glove.6B.300d.txt")
    assert default_glove().read_text() == Path("vectors.txt").read_text()
    Path("data/glove").mkdir(parents=True)
    monkeypatch.setenv("ROBUSTQA_DATA", "data")
    assert Path(shutil.copy("vectors.txt", "data/glove/own.txt")) == default_glove()


def test_the_layout_is_not_read_again_for_each_batch(encoder, monkeypatch):
    scorer = MODELS.build(str(fitted(encoder))).scorer(Runtime("cpu"))
    reads, read = [], method._read_layout
    monkeypatch.setattr(method, "_read_layout", lambda model: reads.append(1) or read(model))
    for item in ITEMS[:3]:
        scorer.prepare({item.question: item.id})
    assert len(reads) == 1
