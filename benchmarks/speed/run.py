"""Times robustqa beside its peers, and prints a Markdown table. docs/performance.md has the method.

    python benchmarks/speed/run.py [ROW]... [--again ours]

Each measurement is saved as it ends, so the same command resumes.
"""

import json
import os
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

import click
from platformdirs import user_cache_path
from tables import render
from workloads import ROWS, prepare

HERE = Path(__file__).parent
ROBUSTQA = [sys.executable, "-m", "robustqa"]
EXTRAS = ("help", "share", "precision")
TOLERANCE = 1e-3


def timed(command, log, **environment):
    """The seconds of a whole process."""
    environment = os.environ | {key: str(value) for key, value in environment.items()}
    log.parent.mkdir(parents=True, exist_ok=True)
    with log.open("w") as file:
        start = time.perf_counter()
        status = subprocess.run(list(map(str, command)), stdout=file, stderr=file, env=environment).returncode
        seconds = time.perf_counter() - start
    if status:
        raise click.ClickException(f"a command failed; see {log}")
    return seconds


def read_lines(*files):
    return [json.loads(line) for file in files for line in file.read_bytes().splitlines()]


def largest_gap(ours, theirs):
    """These attacks change only options, so an item and an option settle a score."""
    pairs = [
        [((id_, option.strip()), float(score)) for id_, *lists in lines for option, score in zip(*lists, strict=True)]
        for lines in (ours, theirs)
    ]
    if sorted(key for key, _ in pairs[0]) != sorted(key for key, _ in pairs[1]):
        raise click.ClickException("robustqa and its peer scored different options; rerun with --again peer")
    own = dict(pairs[0])
    return max(abs(own[key] - score) for key, score in pairs[1])


class Bench:
    def __init__(self, out, device, again):
        self.out, self.device, self.again = out, device, set(again)
        self.labels = out / "labels"  # a cache that never holds a score

    def saved(self, side, name, settings, measure):
        """`measure` gets an empty folder, unless that holds a result for the same settings."""
        folder, settings = self.out / side / name, json.loads(json.dumps([self.device, settings], default=str))
        file = folder / "result.json"
        if side not in self.again and file.exists() and (found := json.loads(file.read_text()))["settings"] == settings:
            return found
        click.echo(f"{time.strftime('%X')} {name}: {side}", err=True)
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        found = measure(folder) | {"settings": settings, "folder": str(folder)}
        file.with_suffix(".part").write_text(json.dumps(found))
        file.with_suffix(".part").replace(file)
        return found

    def script(self, folder, name, *arguments):
        """Runs a script that writes its findings to the file it is given."""
        timed([sys.executable, HERE / name, *arguments, self.device, folder / "found.json"], folder / "log")
        return json.loads((folder / "found.json").read_text())

    def tasks(self, work):
        def export(folder):
            command = [*ROBUSTQA, "export", "lm-eval", *work.arguments, "--out", folder / "tasks"]
            return {"seconds": timed(command, folder / "log", ROBUSTQA_CACHE=self.labels)}

        self.labels.mkdir(parents=True, exist_ok=True)
        return Path(self.saved("sets", work.name, work.arguments, export)["folder"], "tasks")

    def peer(self, work, tasks, size):
        def measure(folder):
            if work.kind == "causal":
                command = [sys.executable, "-m", "lm_eval", "run", "--model", "hf", "--device", self.device]
                command += ["--model_args", f"pretrained={work.model},dtype=float32", "--batch_size", size]
                command += ["--tasks", "robustqa", "--include_path", tasks, "--log_samples", "--output_path", folder]
                command += ["--use_cache", folder / "cache"] if work.attack != "clean" else []
            else:
                command = [sys.executable, HERE / "peers.py", "loop", work.kind, work.model, tasks, size, self.device]
                command += [folder / "scores.jsonl"]
            return {"seconds": timed(command, folder / "log"), "batch": size}

        found = self.saved("peer", work.name, [work, size], measure)
        folder = Path(found["folder"])
        if work.kind != "causal":
            return found, read_lines(folder / "scores.jsonl")
        samples = read_lines(*folder.rglob("samples_*.jsonl"))
        return found, [(s["doc"]["id"], s["doc"]["choices"], [r[0] for r in s["filtered_resps"]]) for s in samples]

    def ours(self, work):
        def measure(folder):
            cache = shutil.copytree(self.labels, folder / "cache")
            command = [*ROBUSTQA, "benchmark", *work.arguments, "-m", work.spec, "--dtype", "float32"]
            command += [] if self.device == "cpu" and not shutil.which("nvidia-smi") else ["--device", self.device]
            first = timed([*command, "--out", folder / "run"], folder / "log", ROBUSTQA_CACHE=cache)
            log = folder / "second.log"
            second = timed([*command, "--out", folder / "second"], log, ROBUSTQA_CACHE=cache, PYTHONPROFILEIMPORTTIME=1)
            imported = {line.rpartition("|")[2].strip() for line in log.read_text().splitlines()}
            return {"seconds": first, "second": second, "loads_model": "transformers" in imported}

        found = self.saved("ours", work.name, work, measure)
        lines = read_lines(Path(found["folder"], "run", "predictions.jsonl"))
        return found, [(line["id"], line["options"], line["scores"]) for line in lines]

    def row(self, work, with_peer):
        tasks = self.tasks(work)
        if not with_peer:
            return {"work": work, "ours": self.ours(work)[0]}
        tuning = self.saved(
            "tuning",
            work.kind,
            work.model,
            lambda to: self.script(to, "peers.py", "tune", work.kind, work.model, tasks),
        )
        peer, their_scores = self.peer(work, tasks, tuning["best"])
        ours, our_scores = self.ours(work)
        return {"work": work, "ours": ours, "peer": peer, "gap": largest_gap(our_scores, their_scores)}

    def inside(self, name, work):
        """A measurement within one process."""
        arguments = name, work.spec, work.data, work.limit or 0
        return self.saved("ours", f"{name}-{work.kind}", work, lambda to: self.script(to, "inside.py", *arguments))

    def help(self):
        def measure(folder):
            return {"seconds": statistics.median(timed([*ROBUSTQA, "--help"], folder / "log") for _ in range(9))}

        return self.saved("ours", "help", None, measure)["seconds"]


@click.command(help=f"{__doc__}\nThe rows are {', '.join([*ROWS, *EXTRAS])}. On a CPU, precision runs only if named.")
@click.argument("rows", nargs=-1, metavar="[ROW]...", type=click.Choice([*ROWS, *EXTRAS]))
@click.option("--out", type=click.Path(path_type=Path), default=user_cache_path("robustqa-speed"), show_default=True)
@click.option("--again", multiple=True, type=click.Choice(["ours", "peer", "tuning", "sets"]), help="Measure anew.")
@click.option("--no-peers", is_flag=True, help="Time only robustqa.")
@click.option("--device", default="cpu", show_default=True)
@click.option("--offline", is_flag=True, help="Use random models of the same shapes, and made-up items.")
@click.option("--limit", type=int, help="Fewer items, to try the scripts.")
@click.option("--causal", metavar="MODEL", help="In place of SmolLM2-135M-Instruct.")
@click.option("--mlm", metavar="MODEL", help="In place of bert-base-uncased.")
@click.option("--mcq", metavar="MODEL", help="In place of MiniLM with an untrained head.")
def main(rows, out, again, no_peers, device, offline, limit, **models):
    rows = rows or [row for row in (*ROWS, *EXTRAS) if row != "precision" or device != "cpu"]
    bench = Bench(out.resolve(), device, again)
    works = prepare(bench.out / "made", models, offline=offline, limit=limit)
    kinds = {work.kind: work for work in works.values()}.values()
    results = [bench.row(works[name], not no_peers) for name in ROWS if name in rows]
    inside = {name: [(work, bench.inside(name, work)) for work in kinds] for name in EXTRAS[1:] if name in rows}
    click.echo(render(results, bench.help() if "help" in rows else None, **inside))
    if any(result.get("gap", 0) >= TOLERANCE or result["ours"]["loads_model"] for result in results):
        raise click.ClickException(
            f"scores differ from a peer's by {TOLERANCE} or more, or a second run loaded a model"
        )


if __name__ == "__main__":
    main()
