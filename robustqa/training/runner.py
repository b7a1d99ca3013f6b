"""Carries out a training job: checks its folder, then starts it, resumes it or finds it done."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from importlib.metadata import version
from typing import Any

import torch
from accelerate import Accelerator, DistributedDataParallelKwargs

from robustqa import __version__
from robustqa.data.base import Dataset
from robustqa.data.leaks import all_marks
from robustqa.display import counted
from robustqa.errors import ModelError, SpecError, TrainingError, first_line
from robustqa.hashing import digest
from robustqa.item import Item
from robustqa.models.acp import GraphReasoner
from robustqa.models.base import Model, Runtime
from robustqa.models.devices import resolve_runtime
from robustqa.models.kinds import MaskedLM, MultipleChoice
from robustqa.models.recurrent import Recurrent
from robustqa.models.trained import TRAINING_DATA, DataRecord, TrainingRecord, read_record
from robustqa.training.folder import Folder
from robustqa.training.graph_learner import GraphLearner, warn_of_changed_resources
from robustqa.training.job import TrainingJob
from robustqa.training.learners import Learner, RecurrentLearner, TransformerLearner
from robustqa.training.settings import BATCH_SIZE
from robustqa.training.splits import split
from robustqa.training.trainer import Trainer

logger = logging.getLogger(__name__)


def make_learner(model: Model, device: str) -> Learner[Any]:
    if isinstance(model, GraphReasoner):
        return GraphLearner(model, device)
    if isinstance(model, MaskedLM | MultipleChoice):
        return TransformerLearner(model, device)
    if isinstance(model, Recurrent):
        return RecurrentLearner(model, device)
    kinds = "mcq, mlm, acp, ga-reader, binary-attention and cosine-decoder"
    raise SpecError(f"{model.keyword} models cannot be trained here; {kinds} can")


def _accelerator(device: str, precision: str) -> Accelerator:
    device = resolve_runtime(Runtime(device)).device
    on_gpu = device.startswith("cuda")
    if ":" in device:
        torch.cuda.set_device(device)
    if precision == "auto":
        has_bfloat16 = on_gpu and torch.cuda.is_bf16_supported(including_emulation=False)
        precision = "bfloat16" if has_bfloat16 else "float16" if on_gpu else "float32"
    if precision == "float16" and device == "cpu":
        raise SpecError("training in float16 needs a GPU; use float32 or bfloat16")
    try:
        return Accelerator(
            cpu=device == "cpu",
            mixed_precision={"float32": "no", "bfloat16": "bf16", "float16": "fp16"}[precision],
            kwargs_handlers=[DistributedDataParallelKwargs(find_unused_parameters=True)],
        )
    except ValueError as error:  # Accelerate keeps one device and precision for the life of a process
        raise TrainingError(f"cannot train on {device} in {precision}: {first_line(error)}") from error


@contextmanager
def _one_voice(accelerator: Accelerator) -> Iterator[None]:
    """Only the main process logs."""
    root = logging.getLogger("robustqa")
    level = root.level
    root.setLevel(level if accelerator.is_main_process else logging.ERROR)
    try:
        yield
    finally:
        root.setLevel(level)


def _data_record(datasets: Sequence[Dataset], items: Sequence[Item], earlier_marks: Iterable[str] = ()) -> DataRecord:
    return DataRecord(
        specs=[dataset.spec for dataset in datasets],
        items=len(items),
        digest=digest([item.content_hash for item in items]),
        marks=sorted(all_marks(items).union(earlier_marks)),
    )


def _answers(record: TrainingRecord, job: TrainingJob, data: DataRecord, dev: DataRecord) -> bool:
    """Whether a checkpoint is what the job asks for. The starting weights may since have moved or changed."""
    asked = job.model.spec, job.settings.with_defaults(record.training).decisive(), data.digest, dev.digest
    return record.complete and asked == (record.start, record.training, record.data.digest, record.dev.digest)


def _already_trained(job: TrainingJob, record: TrainingRecord) -> TrainingRecord:
    logger.info("%s is already trained.", job.out)
    return record


def carry_out(job: TrainingJob, device: str) -> TrainingRecord:
    accelerator = _accelerator(device, job.settings.precision)
    try:
        with _one_voice(accelerator):
            return _carry_out(job, accelerator)
    finally:
        accelerator.free_memory()


def _carry_out(job: TrainingJob, accelerator: Accelerator) -> TrainingRecord:
    splits, folder, place = split(job), Folder(job.out), accelerator.device
    data = _data_record(job.data, splits.train, job.model.studied().get(TRAINING_DATA, ()))
    dev = _data_record(job.dev, splits.dev)
    if (finished := read_record(job.out)) and _answers(finished, job, data, dev):
        if isinstance(job.model, GraphReasoner):
            warn_of_changed_resources(job.model, finished, job.out)
        return _already_trained(job, finished)
    learner = make_learner(job.model, str(place) if place.type == "cuda" else place.type)
    settings = job.settings.with_defaults({"batch_size": BATCH_SIZE} | learner.defaults)
    record = TrainingRecord(
        kind=job.model.keyword,
        complete=False,
        start=job.model.spec,
        revision=learner.revision,
        settings=learner.model_settings,
        resources=dict(learner.resources),
        training=settings.decisive(),
        data=data,
        dev=dev,
        dropped=splits.dropped,
        epochs=[],
        best_epoch=None,
        versions={"robustqa": __version__} | {name: version(name) for name in ("torch", "transformers", "accelerate")},
    )
    earlier = folder.earlier(record)
    if earlier and earlier.complete:
        return _already_trained(job, earlier)

    choices = ", ".join(f"{name} {value}" for name, value in settings.decisive().items() if value is not None)
    judges = counted(len(splits.dev), "dev item" if job.dev else "held-out item")
    logger.info("Training on %s, with %s: %s.", counted(len(splits.train), "item"), judges, choices)
    trainer = Trainer(accelerator, learner, settings, splits, folder)
    accelerator.wait_for_everyone()
    if accelerator.is_main_process and not earlier:
        folder.write_record(record)
    try:
        record = trainer.run(record)
    except (torch.OutOfMemoryError, ModelError) as error:
        if not any(isinstance(one, torch.OutOfMemoryError) for one in (error, error.__cause__)):
            raise
        raise TrainingError("the device ran out of memory; a larger --accumulate needs less") from error
    if accelerator.is_main_process:
        folder.write_record(record)
        folder.drop_state()
    accelerator.wait_for_everyone()
    return record
