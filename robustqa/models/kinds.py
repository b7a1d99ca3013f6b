"""The settings of the three kinds of transformer scorer."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from pydantic import Field, field_validator

from robustqa.errors import ModelError
from robustqa.hashing import digest
from robustqa.models.base import Model, Query, Runtime, Scorer, Scores
from robustqa.models.checkpoint import Checkpoint, pin_folder, pin_hub_model
from robustqa.models.devices import resolve_runtime
from robustqa.models.templates import check_template

if TYPE_CHECKING:
    from robustqa.models.engine import Engine


class Transformer(Model):
    target: str = Field(description="a hub model or a folder")
    revision: str | None = Field(default=None, description="a branch, tag or commit of a hub model")
    max_length: int | None = Field(
        None, ge=8, description="the most tokens in one input; the model's limit if not given"
    )

    @abstractmethod
    def engine(self, checkpoint: Checkpoint, runtime: Runtime) -> "Engine[Any]": ...

    def files(self) -> list[Path]:
        return list(self.locate(self.target).glob("*"))

    def scorer(self, runtime: Runtime) -> Scorer:
        runtime = resolve_runtime(runtime)
        folder = self.locate(self.target)
        if not folder.exists():
            return TransformerScorer(self, pin_hub_model(self.target, self.revision), runtime)
        if self.revision:
            raise ModelError(f"{folder} is a folder, and only hub models have a revision")
        return TransformerScorer(self, pin_folder(folder), runtime)


class TransformerScorer(Scorer):
    independent = True

    def __init__(self, model: Transformer, checkpoint: Checkpoint, runtime: Runtime) -> None:
        self._model, self._checkpoint, self._runtime = model, checkpoint, runtime
        self.revision, self.device, self.dtype = checkpoint.identity, runtime.device, runtime.dtype
        settings = model.model_dump(exclude={"target", "revision", "name"})
        self.fingerprint = digest(model.keyword, model.scorer_version, checkpoint.identity, settings, runtime.dtype)
        self.characters_per_batch = 24_000 if runtime.device == "cpu" else 400_000

    @cached_property
    def _engine(self) -> "Engine[Any]":
        return self._model.engine(self._checkpoint, self._runtime)

    def score(self, queries: Sequence[Query]) -> list[Scores]:
        return self._engine.score(queries)

    def show_input(self, query: Query) -> list[str]:
        return self._engine.show_input(query)

    def count_tokens(self, queries: Sequence[Query]) -> int:
        return self._engine.count_tokens(queries)


class MaskedLM(Transformer):
    """A masked language model fills the blank (Mittal and Modi 2021, 4.2.2)."""

    keyword = "mlm"
    pieces: Literal["mean", "sum", "chain"] = Field("mean", description="how an option of several pieces is scored")

    def engine(self, checkpoint: Checkpoint, runtime: Runtime) -> "Engine[Any]":
        from robustqa.models.mlm import MaskedEngine

        return MaskedEngine(self, checkpoint, runtime)


class CausalLM(Transformer):
    """A left-to-right language model gives each option's log-likelihood after a prompt."""

    keyword = "causal"
    norm: Literal["sum", "char", "token", "pmi"] = Field("sum", description="how the log-likelihood is normalised")
    template: str = Field(r"Question: {question}\nAnswer:", description="the prompt; may hold {passage} and {option}")

    @field_validator("template")
    @classmethod
    def _check(cls, template: str) -> str:
        template = check_template(template, ("passage", "question", "option"), required=("question",))
        places = [template.find(field) for field in ("{passage}", "{question}", "{option}") if field in template]
        if places != sorted(places):
            raise ValueError("the order must be {passage}, {question}, {option}")
        return template

    def engine(self, checkpoint: Checkpoint, runtime: Runtime) -> "Engine[Any]":
        from robustqa.models.causal import CausalEngine

        return CausalEngine(self, checkpoint, runtime)


class MultipleChoice(Transformer):
    """A checkpoint with a trained multiple-choice head scores each question and option."""

    keyword = "mcq"
    template: str | None = Field(default=None, description="the input, of {passage}, {question}, {option} and {sep}")

    @field_validator("template")
    @classmethod
    def _check(cls, template: str) -> str:
        return check_template(template, ("passage", "question", "option", "sep"), required=("question",))

    def engine(self, checkpoint: Checkpoint, runtime: Runtime) -> "Engine[Any]":
        from robustqa.models.mcq import ChoiceEngine

        return ChoiceEngine(self, checkpoint, runtime)
