"""Carries out a job, or says what carrying it out would take."""

import gc
import logging
import os
import traceback
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from robustqa.data.leaks import find_leaks
from robustqa.errors import DataError, ModelError
from robustqa.evaluation.asking import blaming_model
from robustqa.evaluation.cluster import Cluster
from robustqa.evaluation.examiner import examining
from robustqa.evaluation.job import Entry, Job
from robustqa.evaluation.measuring import Measurement
from robustqa.evaluation.planning import Trial, prepare_trials
from robustqa.evaluation.recording import assemble, model_record
from robustqa.evaluation.results import ModelRecord
from robustqa.evaluation.run import RUN_FILES, Run, load_run
from robustqa.evaluation.saving import current_path
from robustqa.evaluation.sharing import Crew
from robustqa.evaluation.work import Dealer, Work
from robustqa.models.base import Query, Runtime, Scorer
from robustqa.storage import protect_inputs

logger = logging.getLogger(__name__)

UNFINISHED = "unfinished"  # where a failed run goes when it would replace results that it lacks


class UnfinishedRunError(ModelError):
    """Some models failed. `run` holds the results of the others."""

    def __init__(self, run: Run) -> None:
        super().__init__("\n".join(f"{model}: {cause}" for model, cause in run.results.failures.items()))
        self.run = run


class UnsavedRunError(DataError):
    """The run could not be written. `run` holds it."""

    def __init__(self, run: Run, folder: Path, cause: OSError) -> None:
        super().__init__(
            f"cannot write the run to {folder} ({cause.strerror or cause}), which is left as it was; "
            "running the command again reuses the scores that were cached"
        )
        self.run = run


def pending_name(job: Job) -> str:
    """The file in a run's folder for scores of models with no fingerprint, kept only until the run is finished."""
    return f"pending-{job.identity[:12]}.sqlite"


def _measure(
    job: Job, entry: Entry, scorer: Scorer, trial: Trial, *, use_cache: bool, out: Path | None, deal: Dealer | None
) -> Measurement:
    for use, marks in entry.model.studied().items():
        leaked, shared = find_leaks(trial.clean, marks)
        if leaked:
            share = f"{len(leaked):,} of the {len(trial.clean):,} items of {trial.dataset.name}"
            logger.warning("%s share text with the %s of %s (%s)", share, use, entry.model.label, shared)
    label = entry.model.label
    pending = None if out is None else (out / pending_name(job), [job.identity, label])
    with examining(
        scorer, f"{trial.dataset.name}, {label}", use_cache=use_cache, pending=pending, deal=deal
    ) as examiner:
        # These go first, in bulk, since a search often starts from the clean scores.
        examiner.examine(trial.versions())
        if any(recipe.searches for recipe in trial.recipes):
            trial = trial.searched(job, examiner)
            examiner.examine(trial.versions())
        return Measurement(label, trial, scorer, examiner.reply)


def check_folder(job: Job, out: Path) -> bool:
    """Refuses, before any work, a folder that cannot take the run. Tells whether it holds a finished one."""
    protect_inputs([out / name for name in RUN_FILES], job.files())
    nearest = next(folder for folder in (out, *out.absolute().parents) if folder.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise DataError(f"cannot write the run to {out}: {nearest} is not a folder that you can write to")
    if not any(current_path(out, name).exists() for name in RUN_FILES):
        return False
    try:
        return load_run(out).results.complete
    except DataError as error:
        raise DataError(f"{out} holds files that this run would overwrite ({error}); choose another folder") from None


def _place_of_failed(run: Run, out: Path) -> Path:
    def cells(run: Run) -> set[tuple[str, str, str]]:
        return {(cell.dataset, cell.model, cell.attack) for cell in run.cells}

    with suppress(DataError):  # there is no earlier run
        if (earlier := load_run(out)).results.complete or cells(earlier) - cells(run):
            return _place_of_failed(run, out / UNFINISHED)
    return out


def _release(error: BaseException | None) -> None:
    """A traceback holds the model that failed, whose memory the next one needs."""
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        traceback.clear_frames(error.__traceback__)
        error = error.__cause__ or error.__context__


def execute(job: Job, runtime: Runtime, *, use_cache: bool, out: Path | None, cluster: Cluster | None = None) -> Run:
    """With a `cluster`, this is its rank 0."""
    if out is not None and check_folder(job, out):
        logger.warning("%s holds a finished run, which this one will replace when it finishes", out)
    errors: dict[str, ModelError] = {}
    ready = []
    for entry in job.entries:
        try:
            with blaming_model():
                ready.append((entry, entry.model.scorer(runtime)))
        except ModelError as error:
            errors[entry.model.label] = error
    trials = prepare_trials(job) if ready else {}

    models: list[ModelRecord] = []
    measurements = []
    while ready:
        (entry, scorer), deal = ready.pop(0), None
        if models:
            gc.collect()  # the last model's weights are freed before the next one's are loaded
        label = entry.model.label
        try:
            deal = Crew(cluster, label, scorer).deal if cluster else None
            for trial in (trials[dataset.name] for dataset in entry.datasets):
                measurements.append(_measure(job, entry, scorer, trial, use_cache=use_cache, out=out, deal=deal))
        except ModelError as error:
            _release(error)
            errors[label] = error
        models.append(model_record(entry.model, scorer))

    run = assemble(job, trials, models, measurements, {label: str(error) for label, error in errors.items()})
    if out is not None and (measurements or (out / pending_name(job)).exists()):
        folder = _place_of_failed(run, out) if errors else out
        try:
            run.save(folder)
        except OSError as error:
            raise UnsavedRunError(run, folder, error) from error
    if errors:
        raise UnfinishedRunError(run) from next(iter(errors.values()))
    if out is not None:
        (out / pending_name(job)).unlink(missing_ok=True)
    return run


@dataclass(frozen=True)
class Preview:
    """One model's work on one data set."""

    model: str
    trial: Trial
    unit: str
    total: int
    cached: int
    tokens: int | None  # for what is not cached
    inputs: list[str]  # of the first item


def preview(job: Job, runtime: Runtime, *, use_cache: bool) -> Iterator[Preview]:
    """Runs the tokenizers and the attacks that do not search, but loads no scorer's weights."""
    scorers = [(entry, entry.model.scorer(runtime)) for entry in job.entries]
    trials = prepare_trials(job)
    for entry, scorer in scorers:
        for trial in (trials[dataset.name] for dataset in entry.datasets):
            with examining(scorer, "", use_cache=use_cache) as examiner:
                for number, work in enumerate(examiner.works, 1):
                    member = f", member {number}" if len(examiner.works) > 1 else ""
                    yield _preview(entry.model.label + member, trial, work)


def _preview(label: str, trial: Trial, work: Work) -> Preview:
    with work.naming_items():
        work.plan(trial.versions())
        work.prepare([first := Query.of(trial.clean[0])])
        inputs = work.scorer.show_input(first)
        counts = [work.scorer.count_tokens(batch) for batch in work.batches()]
    tokens = None if None in counts else sum(filter(None, counts))
    unit = "option" if work.scorer.independent else "question"
    return Preview(label, trial, unit, work.total, work.cached, tokens, inputs)
