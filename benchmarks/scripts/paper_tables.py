"""Writes the tables of reports/README.md that set our figures beside the papers', from the results in reports/.

    python benchmarks/scripts/paper_tables.py           # rewrite them
    python benchmarks/scripts/paper_tables.py --check   # exit 1 if they are stale
    python benchmarks/scripts/paper_tables.py --ids     # first list the echoing items again, which needs CommonsenseQA

A model of a suite that has no result is shown as not run.
"""

import re
import sys
from pathlib import Path

import numpy as np

from robustqa import compare, load_items, load_run
from robustqa.display import points
from robustqa.evaluation.suite import Suite
from robustqa.io.own_files import read_toml
from robustqa.language.text import stems
from robustqa.reporting.document import Column, Document, Points, Table, Verbatim
from robustqa.reporting.writers import write
from robustqa.results.credit_table import CellCredits
from robustqa.statistics import mean_difference

ROOT = Path(__file__).parents[2]
PAGE, ECHOING = ROOT / "reports/README.md", ROOT / "reports/oh-table-2/echoing-ids.txt"
TEST, DEV = "csqa:inhouse-test", "csqa:dev"
BASELINE, NOT_RUN = "text only", "not run"
DEFENCES = ("ACP-ARG", "option-aware", "edge-counts", "text only, trained on srl")
OTHER_GRAPHS = ("CN-Full", "AMR-CN-Full", "ACP-ARG-mini", "ACP-nonARG")
RIVALS = (*(("ACP-ARG", graph) for graph in OTHER_GRAPHS), ("option-aware", "edge-counts"))
SUBTASKS = ("recam1:dev", "recam2:dev")
RECAM_RIVALS = (
    ("BERT, tuned on {}", "BERT"),
    ("BERT, tuned on {}", "BERT, tuned on {} without the article"),
    ("ALBERT, tuned on {}", "ALBERT"),
    ("BERT tuned on {} + ALBERT", "BERT, tuned on {}"),
    ("BERT tuned on {} + ALBERT", "ALBERT"),
    ("ALBERT tuned on {} + ALBERT", "ALBERT, tuned on {}"),
    ("ALBERT tuned on {} + ALBERT", "ALBERT"),
)
SHARES_KEPT = {
    **{f"the first {share:.0%}": f"truncate,keep={share}" for share in (0.75, 0.5, 0.25, 0.1)},
    "none": "article-removal",
}
PAPER_GROUPS = (446, 269, 109, 27)  # CC, CN, WN and WC on recam2:dev, under Mittal and Modi's Table 4


def runs_of(suite):
    """By the name of each one's model."""
    runs = (load_run(path.parent) for path in sorted(ROOT.glob(f"reports/{suite}/*/results.json")))
    return {run.results.models[0].name: run for run in runs}


def suite_of(name):
    [path] = ROOT.glob(f"benchmarks/**/{name}.toml")
    return read_toml(path, Suite)


def published(suite, model, data):
    """The paper's clean accuracy, if it gives one."""
    own = (one for one in suite.published if (one["model"], one["data"]) == (model, data) and "attack" not in one)
    return "".join(f"{one['accuracy']:.2f}" for one in own)


def link(model, run):
    return f"[{model}]({run.folder.relative_to(PAGE.parent).as_posix()}/report.md)" if run else model


def table(headings, rows):
    """Text here is Markdown already, with links and code. A short row ends in empty cells."""
    columns = [Column(Verbatim(name), "figure" if index else "label") for index, name in enumerate(headings)]
    padded = ([*row, *[""] * (len(columns) - len(row))] for row in rows)
    cells = [[Verbatim(cell) if isinstance(cell, str) else cell for cell in row] for row in padded]
    return write(Document([Table(columns, cells)]), "markdown").rstrip("\n")


def change(records, data, attack):
    [found] = (one for one in records if (one.dataset, one.attack) == (data, attack))
    return Points(found.change, found.change_ci)


def model_figures(run, baseline, data, attack):
    clean, attacked = run.cell(dataset=data), run.cell(attack, dataset=data)
    accuracy, drop = points(clean.accuracy), Points(attacked.drop, attacked.drop_ci)
    if baseline is None or run is baseline:
        return [accuracy, "", drop]
    found = compare(baseline, run)
    return [accuracy, change(found.changes, data, "clean"), drop, change(found.drops, data, attack)]


def models_table(name, data, attack="srl"):
    suite, runs, rows = suite_of(name), runs_of(name), []
    for model in (entry.name for entry in suite.models):
        run = runs.get(model)
        figures = model_figures(run, runs.get(BASELINE), data, attack) if run else [NOT_RUN]
        rows.append([link(model, run), published(suite, model, data), *figures])
    title = f"`{data}`" + ", selected on dev" * (data == DEV)
    return table([title, "paper", "ours", "minus text only", f"drop under `{attack}`", "minus text only"], rows)


def rivals_table():
    """The paper's chosen graph against its others, and our variant against its control."""
    runs, rows = runs_of("oh-table-2"), []
    for model, rival in RIVALS:
        figures = [NOT_RUN]
        if model in runs and rival in runs:
            found = compare(runs[rival], runs[model])
            figures = [change(found.changes, TEST, "clean"), change(found.drops, TEST, "srl")]
        rows.append([f"{model} minus {rival}", *figures])
    return table([f"`{TEST}`", "clean accuracy", "drop under `srl`"], rows)


def seed_figures(run, attack):
    cell = run.cell(attack)
    if attack == "clean":
        return [Points(cell.accuracy, cell.accuracy_ci), ", ".join(map(points, cell.accuracy_by_seed))]
    return [Points(cell.drop, cell.drop_ci), ", ".join(map(points, cell.drop_by_seed))]


def seeds_table():
    """The paper's headline, with intervals that cover training seeds."""
    runs, rows = runs_of("oh-seeds"), []
    text, graph = runs[BASELINE], runs["ACP-ARG"]
    found = compare(text, graph)
    for attack in ("clean", *suite_of("oh-seeds").attacks):
        label, records = ("accuracy", found.changes) if attack == "clean" else (f"drop under `{attack}`", found.drops)
        rows.append([label, *seed_figures(text, attack), *seed_figures(graph, attack), change(records, TEST, attack)])
    headings = [f"`{TEST}`", link(BASELINE, text), "by seed", link("ACP-ARG", graph), "by seed", "minus text only"]
    return table(headings, rows)


def item_credits(run, attack, keep):
    """The mean over draws, for each test item whose id is kept."""
    [data] = (one for one in run.results.datasets if one.name == TEST)
    credits = CellCredits.from_cell(run.cell(attack, dataset=TEST), len(data.ids)).credits
    return credits.mean(0)[np.array(list(map(keep, data.ids)))]


def gain(credits, baseline):
    found = mean_difference(credits - baseline, range(len(baseline)))
    return Points(found.mean, found.interval)


def defences_table():
    """Accuracy under each attack, and on clean items by whether the right answer repeats a word of the question."""
    own, board = runs_of("oh-table-2"), runs_of("leaderboard-csqa")
    echoing = set(ECHOING.read_text().split())

    def row(label, attack, runs, keep=lambda _: True):
        baseline = item_credits(runs[0], attack, keep)
        gains = (gain(item_credits(run, attack, keep), baseline) if run else NOT_RUN for run in runs[1:])
        return [label, f"{len(baseline):,}", points(baseline.mean()), *gains]

    five_draws = [own.get(name) for name in (BASELINE, *DEFENCES)]
    one_draw = [board.get(f"MiniLM, {name}") for name in (BASELINE, *DEFENCES)]
    rows = [
        row("clean", "clean", five_draws),
        row("clean, the right answer echoes the question", "clean", five_draws, echoing.__contains__),
        row("clean, the others", "clean", five_draws, lambda id_: id_ not in echoing),
        *(row(f"`{attack}`", attack, five_draws) for attack in ("srl", "srl-worst", "srl-control")),
        *(row(f"`{attack}`", attack, one_draw) for attack in ("none-of-the-above", "typos", "add-sentence")),
    ]
    return table([f"`{TEST}`", "items", BASELINE, *(f"gain of {name}" for name in DEFENCES)], rows)


def recam_table(name):
    suite, runs, rows = suite_of(name), runs_of(name), []
    for model in (entry.name for entry in suite.models):
        row = [link(model, run := runs.get(model))]
        for data in SUBTASKS:
            ours = [NOT_RUN, ""]
            if run:
                clean, ablated = run.cell(dataset=data), run.cell("article-removal", dataset=data)
                ours = [Points(clean.accuracy, clean.accuracy_ci), points(ablated.accuracy)]
            row += [published(suite, model, data), *ours]
        rows.append(row)
    headings = (heading for data in SUBTASKS for heading in (f"`{data}`, paper", "ours", "no article"))
    return table(["model", *headings], rows)


def recam_rivals_table():
    """What tuning, the article and an ensemble add, for the pairs that have been run."""
    runs, rows = runs_of("mittal-table-3"), []
    for model, rival in ([name.format(subtask) for name in pair] for subtask in (1, 2) for pair in RECAM_RIVALS):
        if model in runs and rival in runs:
            changes = compare(runs[rival], runs[model]).changes
            rows.append([f"{model} minus {rival}", *(change(changes, data, "clean") for data in SUBTASKS)])
    return table(["difference in accuracy", *(f"`{data}`" for data in SUBTASKS)], rows)


def truncation_table():
    run = load_run(ROOT / "reports/mittal-truncation")
    rows = [[link("all", run)], *([label] for label in SHARES_KEPT)]
    for data in SUBTASKS:
        rows[0] += [points(run.cell(dataset=data).accuracy), ""]
        for row, attack in zip(rows[1:], SHARES_KEPT.values(), strict=True):
            cell = run.cell(attack, dataset=data)
            row += [points(cell.accuracy), Points(cell.drop, cell.drop_ci)]
    return table(["article kept", *(heading for data in SUBTASKS for heading in (f"`{data}`", "drop"))], rows)


def groups_row(label, groups):
    correct_confident, _, wrong_confused, wrong_confident = shares = [group / sum(groups) for group in groups]
    confident, of_wrong = correct_confident + wrong_confident, wrong_confident / (wrong_confident + wrong_confused)
    return [label, *map(points, [*shares, confident, of_wrong])]


def confidence_table():
    """For the masked models, whose scores the paper's rule is about."""
    runs, rows = runs_of("mittal-table-3"), [groups_row("the paper's BERT-large + ALBERT-xxlarge", PAPER_GROUPS)]
    for entry in suite_of("mittal-table-3").models:
        if entry.name in runs and "mlm:" in entry.spec:
            own = runs[entry.name].cell(dataset="recam2:dev").confidence
            groups = (own.correct_confident, own.correct_confused, own.wrong_confused, own.wrong_confident)
            rows.append([*groups_row(entry.name, groups), points(own.by_logits)])
    return table(["`recam2:dev`", "CC", "CN", "WN", "WC", "confident", "of the wrong ones", "judged by logits"], rows)


def sections():
    return {
        "table 3": [models_table("oh-table-3", data, "srl,arguments=all") for data in (TEST, DEV)],
        "table 2": [*(models_table("oh-table-2", data) for data in (TEST, DEV)), rivals_table()],
        "seeds": [seeds_table()],
        "defences": [defences_table()],
        "table 6": [models_table("oh-table-6", "obqa:test")],
        "recam table 2": [recam_table("mittal-table-2")],
        "recam table 3": [recam_table("mittal-table-3"), recam_rivals_table()],
        "confidence": [confidence_table()],
        "truncation": [truncation_table()],
    }


def refresh(path, sections):
    """Rewrites the tables between each pair of markers, or with --check exits if they are stale."""
    old = page = path.read_text(encoding="utf-8")
    for name, tables in sections.items():
        pattern, text = rf"(?s)(<!-- {name} -->\n).*?(<!-- /{name} -->)", "\n\n".join(tables)
        page, count = re.subn(pattern, rf"\1\n{text}\n\n\2", page)
        assert count == 1, f"{path} has no section for {name}"
    if "--check" not in sys.argv:
        path.write_text(page, encoding="utf-8")
    elif page != old:
        sys.exit(f"{path} is stale; run make reports")


if __name__ == "__main__":
    if "--ids" in sys.argv:
        ids = [item.id for item in load_items(TEST) if stems(item.answer_text) & stems(item.question)]
        ECHOING.write_text("".join(f"{id_}\n" for id_ in ids))
    refresh(PAGE, sections())
