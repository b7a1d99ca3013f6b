"""Carries out a job: scores each model round by round, then records and saves the run."""

import gc
import logging
import os
import re
import traceback
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import nullcontext, suppress
from pathlib import Path

from robustqa.errors import ModelError, as_model_error
from robustqa.evaluation.accounts import Account, CapReachedError, Ledger, Priced
from robustqa.evaluation.asking import Way, ways_by_dataset
from robustqa.evaluation.budget import Budget
from robustqa.evaluation.cached_scorer import CachedScorer, Resume
from robustqa.evaluation.cell_rounds import CellRounds, CellRule, longest_of_each, round_size
from robustqa.evaluation.distributed import WorkerPool
from robustqa.evaluation.distributed.process_group import ProcessGroup
from robustqa.evaluation.early_stopping import Rounds, StopRule
from robustqa.evaluation.job import AttackedDataset, Caps, Entry, Job, clean_datasets
from robustqa.evaluation.metrics import Measurement, measure_model
from robustqa.evaluation.recording import assemble, model_record
from robustqa.evaluation.reply_cache import mark_finished, paid_command
from robustqa.evaluation.run_folder import check_folder, pending_file, save_run
from robustqa.evaluation.seeds import joined_measurement, joined_record
from robustqa.evaluation.warnings import model_warnings, name_hosts, overlap_warnings, scoring_warnings, stop_warning
from robustqa.io.outputs import claiming
from robustqa.models.backends.metering import Meter, Usage
from robustqa.models.backends.scorer import RemoteScorer
from robustqa.models.base import Runtime
from robustqa.models.tools import tools_on
from robustqa.results.run import Run
from robustqa.results.schema import CellKey, ModelRecord, RunWarning, Stop
from robustqa.statistics import after_stopping

logger = logging.getLogger(__name__)


class UnfinishedRunError(ModelError):
    """Some models of a benchmark failed. `run` holds the results of the others.

    Example:
        >>> try:
        ...     robustqa.benchmark("sample", {"good": "longest", "bad": lambda *_: 1 / 0}, "clean")
        ... except robustqa.UnfinishedRunError as error:
        ...     print([cell.model for cell in error.run.cells])
        ['good']
    """

    def __init__(self, run: Run) -> None:
        super().__init__("\n".join(f"{model}: {cause}" for model, cause in run.results.failures.items()))
        self.run = run


def execute(
    job: Job,
    runtime: Runtime,
    *,
    use_cache: bool,
    out: Path | None,
    group: ProcessGroup | None = None,
    stop_rule: StopRule | None = None,
    cell_rule: CellRule | None = None,
) -> Run:
    """Scores the job, and saves the run in `out` if that is given. With a `group`, this process is its rank 0."""
    if out and check_folder(job, out):
        logger.warning("%s holds a finished run, which this one will replace when it finishes", out)
    name_hosts([entry.model for entry in job.entries])
    with claiming(out) if out else nullcontext(), tools_on(runtime.device):
        seeds = ((entry, seed) for entry in job.entries for seed in entry.model.by_seed())
        models = [_ModelRun(job, entry, seed, runtime, use_cache, group) for entry, seed in seeds]
        datasets = clean_datasets(job) if any(model.ways for model in models) else {}
        pending, command = pending_file(job, out) if out else None, paid_command(job, datasets.values())
        resume = Resume(pending, (job.identity,), command)
        try:
            with Ledger([model.account for model in models], command if use_cache else "", pending) as ledger:
                if cell_rule and datasets:
                    run = _score_by_cell(job, models, datasets, resume, ledger, cell_rule)
                else:
                    run = _score(job, models, datasets, resume, ledger, stop_rule)
            is_finished = not any(model.ways or model.error for model in models)
        finally:
            for model in models:
                model.close()
        if out and pending and (run.cells or command or pending.exists()):
            save_run(run, out)
        _settle_progress(pending, command if use_cache else "", is_finished)
    if errors := _errors(models):
        raise UnfinishedRunError(run) from next(iter(errors.values()))
    return run


def _settle_progress(pending: Path | None, command: str, is_finished: bool) -> None:
    """After a failure or a stop, the same command goes on from what was scored. After a finished run it starts anew."""
    if is_finished:
        if pending:
            pending.unlink(missing_ok=True)
        if command:
            mark_finished(command)
    elif pending and command:
        with suppress(OSError):
            pending.touch()  # brings the same command back to this folder


def _score(
    job: Job,
    models: Sequence["_ModelRun"],
    clean: Mapping[str, AttackedDataset],
    resume: Resume,
    ledger: Ledger,
    rule: StopRule | None,
) -> Run:
    """Scores all the items at once, or under a stop rule or a cap in rounds, until it stops them."""
    if not clean or (rule is None and job.caps == Caps()):
        return _score_round(job, models, {name: data.with_attacks(job) for name, data in clean.items()}, resume)
    rounds, budget = Rounds(job, clean), None
    if rule is None:
        rule = budget = Budget(job.caps, ledger, rounds.clusters)
        budget.check_first_round([pair for model in models for pair in model.least_usage(rounds.first(1), resume)])
    run, count, more = None, 0, rule.first_round
    with suppress(CapReachedError):  # the round before it stands
        while more > 0:
            count += more
            run = _score_round(job, models, rounds.first(count), resume)
            if not any(model.ways for model in models):
                return run
            more = rule.next_round(run)
    if run is None:
        assert budget
        raise budget.too_small()
    planned = {name: len(data.clean) for name, data in clean.items()}
    return _stopped(run, models, rule.stop().model_copy(update={"planned": planned}))


def _score_by_cell(
    job: Job,
    models: Sequence["_ModelRun"],
    clean: Mapping[str, AttackedDataset],
    resume: Resume,
    ledger: Ledger,
    rule: CellRule,
) -> Run:
    """Scores the cells that the rule still wants, in rounds. Only a round's own items are measured until the end."""
    rounds, count = CellRounds(job, clean), 0
    rule.start(rounds.plan())
    budget = None if job.caps == Caps() else Budget(job.caps, ledger, rounds.clusters)
    if budget:
        firsts = ((model, rounds.between(0, 1, model.label, rounds.cells)) for model in models)
        budget.check_first_round([pair for model, first in firsts for pair in model.least_usage(first, resume)])

    def score(turn: Sequence[_ModelRun], first: int, last: int, cells: Collection[CellKey]) -> list[Measurement]:
        found = []
        for model in turn:
            if datasets := rounds.between(first, last, model.label, cells):
                model.score_round(datasets, resume)
                found += model.measurements
        rounds.note(last, cells)
        return found

    stop, turns = Stop(cause="against"), [models] if budget else _turns(models)
    try:
        for turn in _unloading(turns):
            count, wanted = 0, _cells_of(turn, rounds.cells)  # every cell has the first round
            scorers = (part for model in turn for way in model.ways.values() for part in way.scorer.parts)
            smallest = max((scorer.smallest_round for scorer in scorers), default=1)
            while wanted and count < rounds.clusters and not (count and _errors(models)):
                more = max(round_size(count), smallest)
                if budget and not (more := budget.allow(more) if count else budget.first_round):
                    raise CapReachedError
                for one in score(turn, count, count + more, wanted):
                    rule.observe(one.cells)
                count, wanted = count + more, _cells_of(turn, rule.wanted())
        if not _errors(models) and not rounds.is_whole and rule.needs_all():
            for turn in _unloading(turns):
                score(turn, 0, rounds.clusters, _cells_of(turn, rounds.cells))
    except CapReachedError:  # the round before it stands
        assert budget
        if not count:
            raise budget.too_small() from None
        stop = budget.stop()
    if rounds.is_whole:
        return _score_round(job, models, rounds.whole(), resume)
    for model in models:
        model.measure_samples(rounds, resume)
    planned = {name: len(data.clean) for name, data in clean.items()}
    run, stop = (
        _assembled(job, models, rounds.taken()),
        stop.model_copy(update={"planned": planned, "verdict": "inconclusive"}),
    )
    if not _errors(models):
        stop = stop.model_copy(update={"verdict": rule.conclude(run.results.model_copy(update={"stopped": stop}))})
    for model in models if stop.cap is None else ():
        model.close()  # the command has finished, so its next run asks afresh
    return _stopped(run, models, stop)


def _turns(models: Sequence["_ModelRun"]) -> list[Sequence["_ModelRun"]]:
    """The models that take their rounds together: one that has weights here, and with the first, all that have none."""
    later = [model for model in models if any(way.scorer.device for way in model.ways.values())][1:]
    return [[model for model in models if model not in later], *([model] for model in later)]


def _unloading(turns: Sequence[Sequence["_ModelRun"]]) -> Iterator[Sequence["_ModelRun"]]:
    """Yields each turn, and frees its weights before the next."""
    for turn in turns:
        yield turn
        if len(turns) > 1:
            for way in (way for model in turn for way in model.ways.values()):
                way.scorer.close()
            gc.collect()


def _cells_of(models: Sequence["_ModelRun"], cells: Collection[CellKey]) -> set[CellKey]:
    return {key for model in models for key in cells if key[1] == model.label}


def _score_round(
    job: Job, models: Sequence["_ModelRun"], datasets: Mapping[str, AttackedDataset], resume: Resume
) -> Run:
    """Gives these items to every model in turn."""
    for model in models:
        model.score_round(datasets, resume)
    return _assembled(job, models, datasets)


def _assembled(job: Job, models: Sequence["_ModelRun"], datasets: Mapping[str, AttackedDataset]) -> Run:
    joined = [_joined([model for model in models if model.label == entry.model.label], entry) for entry in job.entries]
    records = [record for record, _ in joined if record]
    measurements = [one for _, own in joined for one in own]
    failures = _failures(models)
    warnings = [one for model in models for one in model.warnings]
    return assemble(job, datasets, records, measurements, failures, warnings)


def _joined(runs: Sequence["_ModelRun"], entry: Entry) -> tuple[ModelRecord | None, list[Measurement]]:
    """A model's record and measurements, from those of its seeds. A data set counts only if all were scored on it."""
    seeds = {one.seed: one for one in runs if one.seed is not None}
    if not seeds:
        return runs[0].record, runs[0].measurements
    if len(records := {seed: one.record for seed, one in seeds.items() if one.record}) < len(seeds):
        return None, []
    by_dataset = zip(*(one.measurements for one in runs), strict=False)
    measurements = [joined_measurement(dict(zip(seeds, own, strict=True))) for own in by_dataset]
    return joined_record(entry.model, records), measurements


def _stopped(run: Run, models: Sequence["_ModelRun"], stop: Stop) -> Run:
    """The run of the last whole round, marked as stopped. A later round may have added usage and failures."""
    accounts = {model.label: model.account for model in models}
    records = [
        one.model_copy(update={"usage": one.usage and accounts[one.name].record(one.usage.finish_reasons)})
        for one in run.results.models
    ]
    warnings = [stop_warning(stop, run.results.datasets), *run.results.warnings]
    failures = _failures(models)
    changes = {"complete": False, "stopped": stop, "models": records, "warnings": warnings, "failures": failures}
    run.results = run.results.model_copy(update=changes)
    return run


def _errors(models: Sequence["_ModelRun"]) -> dict[str, ModelError]:
    """By model, with those that could not be opened first."""
    return {model.label: model.error for model in sorted(models, key=lambda one: bool(one.record)) if model.error}


def _failures(models: Sequence["_ModelRun"]) -> dict[str, str]:
    """The causes as results.json holds them, with ~ for the home folder, whose name is often the user's."""
    folder = os.path.expanduser("~")  # noqa: PTH111 (Path.home raises for a user who has none)
    home = re.compile(rf"(?<![\w.~/-]){re.escape(folder)}(?=[/\\])")
    return {label: home.sub("~", str(error)) for label, error in _errors(models).items()}


class _ModelRun:
    """The part of one model, or one seed of it, in a run. It keeps its scorers until it fails or has scored all."""

    def __init__(
        self, job: Job, entry: Entry, seed: int | None, runtime: Runtime, use_cache: bool, group: ProcessGroup | None
    ) -> None:
        self.label, self.seed = entry.model.label, seed
        if seed is not None:
            entry = Entry(entry.model.by_seed()[seed], entry.datasets)
        self._job, self._entry, self._use_cache, self._group = job, entry, use_cache, group
        self.ways: dict[str, Way] = {}  # by data set
        self.record: ModelRecord | None = None
        self.error: ModelError | None = None
        self._cached: dict[str, CachedScorer] = {}  # by data set
        try:
            with as_model_error():
                self.ways = ways_by_dataset(entry.model, entry.datasets, runtime)
        except ModelError as error:
            self.error = error
        self.account = Account([way.scorer for way in self.ways.values()])

    def least_usage(self, datasets: Mapping[str, AttackedDataset], resume: Resume) -> Priced:
        """The requests and input tokens that these items take, unless they are stored. It sends nothing."""
        found: dict[str, tuple[Meter, Usage]] = {}
        for name, way in self.ways.items() if self.account.meters else ():
            with (
                suppress(ModelError),
                CachedScorer(way.scorer, "", use_cache=self._use_cache, resume=resume) as cached,
            ):
                for table in cached.tables:
                    if isinstance(table.scorer, RemoteScorer):
                        table.plan(datasets[name].versions(), verify=False, twice=datasets[name].asks_twice)
                        meter = table.scorer.meter
                        found |= {key: (meter, Usage(1, one.input_tokens)) for key, one in table.forecast().items()}
        return list(found.values())

    def score_round(self, datasets: Mapping[str, AttackedDataset], resume: Resume) -> None:
        """Sets `measurements` and `warnings` to those of all the items so far. Only the new ones cost any scoring."""
        self.measurements: list[Measurement] = []
        self.warnings: list[RunWarning] = []
        if not self.ways:
            return
        # No variable here may hold a scorer, since an error's traceback keeps this frame.
        self.warnings += [one for way in self.ways.values() for one in model_warnings(self._entry.model, way.scorer)]
        try:
            self._measure(datasets, resume._replace(owner=(*resume.owner, self._entry.model.label)))
        except ModelError as error:
            _clear_tracebacks(error)
            self.error = error
        if self.seed is not None:  # what is said of a seed qualifies the whole model
            self.warnings = [one.model_copy(update={"model": self.label}) for one in self.warnings]
        usage = self.account.record(self.account.finish_reasons())
        self.record = model_record(self._entry.model, self.ways).model_copy(update={"usage": usage})
        if self.error or not self._cached:
            self.close()
            if self._entry is not self._job.entries[-1]:
                gc.collect()  # this model's weights are freed before the next one's are loaded

    def measure_samples(self, rounds: CellRounds, resume: Resume) -> None:
        """Sets `measurements` and `warnings` for cells that were stopped at different items. It asks nothing new."""
        measurements, warnings = [], []
        for dataset in self._entry.datasets:
            parts = []
            for sample in rounds.samples(dataset.name, self.label):
                with after_stopping():
                    self.score_round({dataset.name: sample}, resume)
                parts += self.measurements
            measurements += [longest_of_each(parts)] if parts else []
            warnings += self.warnings
        self.measurements, self.warnings = measurements, warnings

    def _measure(self, datasets: Mapping[str, AttackedDataset], resume: Resume) -> None:
        for dataset in (one for one in self._entry.datasets if one.name in datasets):
            name, data, label = dataset.name, datasets[dataset.name], self._entry.model.label
            protocol, config, scorer = self.ways[name]
            data = data.as_asked_of(scorer)
            workers = WorkerPool(self._group, label, protocol, scorer).score if self._group else None
            self.warnings += overlap_warnings(config, data)
            if (cached := self._cached.get(name)) is None:
                cached = self._cached[name] = CachedScorer(
                    scorer, f"{name}, {label}", use_cache=self._use_cache, resume=resume, workers=workers
                )
                if data.is_partial:
                    with suppress(CapReachedError), self.account.stopping_at_cap():  # what is stored still makes a run
                        cached.verify_paid(dataset.sample(self._job.limit, self._job.seed))
            with self.account.stopping_at_cap():
                # First and in bulk, since a search often starts from these scores.
                cached.score_all(data.versions(), twice=data.asks_twice)
                if any(chain.searches for chain in data.chains):
                    data = data.with_searches(self._job, cached).as_asked_of(scorer)
                    cached.score_all(data.versions())
            self.warnings += scoring_warnings(self._entry.model, data, cached.caveats())
            receipt_of = cached.receipt_of if self.account.meters else None
            again = cached.scores_again if data.asks_twice and any(part.may_vary for part in scorer.parts) else None
            self.measurements.append(measure_model(self.label, data, scorer, cached.scores_of, receipt_of, again))
            if not data.is_partial:
                self._cached.pop(name).close()

    def close(self) -> None:
        while self.ways:
            self.ways.popitem()[1].scorer.close()
        while self._cached:
            self._cached.popitem()[1].close()


def _clear_tracebacks(error: BaseException | None) -> None:
    """Tracebacks hold the model that failed, whose memory the next one needs."""
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        traceback.clear_frames(error.__traceback__)
        error = error.__cause__ or error.__context__
