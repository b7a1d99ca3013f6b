"""What a run would do, found without scoring: the work it takes, the exact inputs, and the passages that are cut."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from robustqa.data.base import Dataset
from robustqa.data.summary import spread
from robustqa.errors import ModelError
from robustqa.evaluation.asking import scorer_on, ways_by_dataset
from robustqa.evaluation.batch_order import characters
from robustqa.evaluation.cached_scorer import CachedScorer, Resume, ScoreTable
from robustqa.evaluation.job import AttackedDataset, Job, clean_datasets
from robustqa.evaluation.reply_cache import paid_command
from robustqa.evaluation.warnings import name_hosts
from robustqa.hashing import digest
from robustqa.heavy_work import declining_heavy_work
from robustqa.item import Item
from robustqa.models import MODELS
from robustqa.models.backends.metering import Usage, total
from robustqa.models.backends.scorer import RemoteScorer
from robustqa.models.base import BaseScorer, QueryError, Runtime
from robustqa.protocol import subject_of

SAMPLED_ABOVE, SAMPLE = 200, 50  # items


@dataclass(frozen=True)
class Preview:
    """The work that one model, or one of its seeds or members, would do on one data set."""

    model: str
    dataset: str
    items: int
    draws: Mapping[str, int]  # by attack spec
    searches: Sequence[str]  # the attacks that search, whose work cannot be counted in advance
    explanations: Mapping[str, str]  # what each attack of either kind does
    unit: Literal["option", "question"]
    total: int  # distinct units
    cached: int
    tokens: int | None  # in the units that are not cached, if the model can count them; an endpoint's are estimated
    item_id: str  # of the first item
    inputs: Sequence[str]  # exactly what the model would read for that item
    sampled: int | None = None  # how many items were attacked, if the figures are scaled up from a sample
    not_run: Sequence[str] = ()  # tools, such as the role labeller, whose attacks count as changing all that they may
    # The rest concern an endpoint, and leave out what is stored.
    requests: int | None = None
    max_output_tokens: int | None = None  # if every reply ran to its limit
    cost: tuple[float, float] | None = None  # with no output, and with that most; None with no price


def preview(job: Job, runtime: Runtime, *, use_cache: bool) -> Iterator[Preview]:
    """Yields each model's work on each data set.

    Runs the tokenizers and the attacks that do not search, but loads no weights and calls no endpoint.
    """
    name_hosts([entry.model for entry in job.entries])
    entries = [replace(entry, model=model) for entry in job.entries for model in entry.model.by_seed().values()]
    opened = [(entry, ways_by_dataset(entry.model, entry.datasets, runtime)) for entry in entries]
    whole = clean_datasets(job)
    datasets, not_run, openers = {}, {}, {}
    for name, data in whole.items():
        scorers = (part for _, ways in opened if name in ways for part in ways[name].scorer.parts)
        openers[name] = _openers(data.clean, scorers)
        with declining_heavy_work() as declined:
            datasets[name] = _sample(data, openers[name], job.seed).with_attacks(job)
        not_run[name] = tuple(dict.fromkeys(declined))
    resume = Resume(command=paid_command(job, whole.values()))
    for entry, ways in opened:
        for name, way in ways.items():
            data, scorer = datasets[name].as_asked_of(way.scorer), way.scorer
            with CachedScorer(scorer, "", use_cache=use_cache, resume=resume) as cached, cached.naming_items():
                cached.note_items(data.versions())
                for number, table in enumerate(cached.tables, 1):
                    member = f", member {number}" if len(cached.tables) > 1 else ""
                    found = _preview(entry.model.label + member, data, whole[name].clean, len(openers[name]), table)
                    yield replace(found, not_run=not_run[name])


def _openers(items: Sequence[Item], scorers: Iterable[BaseScorer]) -> list[Item]:
    """The first item, and the first of each subject whose worked examples are read only once."""
    columns = {scorer.subject_column for scorer in scorers if scorer.reads_beginnings_once}
    first: dict[tuple[str | None, ...], Item] = {}
    for item in items:
        first.setdefault(tuple(subject_of(item, column) for column in columns), item)
    return list(first.values())


def _sample(data: AttackedDataset, openers: Sequence[Item], seed: int) -> AttackedDataset:
    """The openers and a seeded sample of the rest, if there are too many to attack."""
    if len(data.clean) <= SAMPLED_ABOVE or all(chain.searches for chain in data.chains):
        return data
    taken = {item.id for item in openers}
    rest = [item for item in data.clean if item.id not in taken]
    # In an order of its own: --limit and a cap have stored the first items in theirs.
    rest.sort(key=lambda item: digest("dry run", seed, item.content_hash, item.id))
    return replace(data, clean=[*openers, *rest[: SAMPLE - 1]])


def _work(table: ScoreTable) -> tuple[int, int, Usage | None]:
    """The units so far, the cached ones, and what the others would use, if the model can count its tokens."""
    if isinstance(table.scorer, RemoteScorer):
        return table.total, table.known, total(table.forecast().values())
    batches = table.batches()
    if table.scorer.reads_beginnings_once:  # a batch goes on from the beginning that the last one read
        batches = [[query for batch in batches for query in batch]] if batches else []
    counts = [table.scorer.count_tokens(batch) for batch in batches]
    return table.total, table.known, None if None in counts else Usage(0, sum(filter(None, counts)))


def _scaled(count: int, fixed: int, factor: float) -> int:
    return fixed + round(factor * (count - fixed))


def _preview(label: str, data: AttackedDataset, whole: Sequence[Item], openers: int, table: ScoreTable) -> Preview:
    groups = data.versions()
    table.add_prior([*whole, *(item for versions in groups for item in versions)])
    is_sample = len(data.clean) < len(whole)
    unscaled = openers if is_sample else 0
    table.plan(groups[:unscaled], verify=False, twice=data.asks_twice)
    fixed_units, fixed_cached, fixed = _work(table)  # a prior and the worked examples do not grow with the data
    table.plan(groups[unscaled:], verify=False, twice=data.asks_twice)
    table.source.prepare([first := table.scorer.query(data.clean[0])])
    scorer, inputs = table.scorer, table.scorer.show_input(first)
    (units, cached, usage), factor = _work(table), (len(whole) - unscaled) / (len(data.clean) - unscaled)
    # Attacks lengthen an item about in proportion, and the whole set's own length is known.
    rest = characters(whole) - characters(data.clean[:unscaled])
    by_length = rest / max(characters(data.clean[unscaled:]), 1) if is_sample else 1
    found = Preview(
        model=label,
        dataset=data.dataset.name,
        items=len(whole),
        draws={attacked.chain.spec: attacked.draw_count for attacked in data.attacked},
        searches=[chain.spec for chain in data.chains if chain.searches],
        explanations={chain.spec: chain.explanation for chain in data.chains},
        unit="option" if scorer.independent else "question",
        total=_scaled(units, fixed_units, factor),
        cached=_scaled(cached, fixed_cached, factor),
        tokens=None,
        item_id=data.clean[0].id,
        inputs=inputs,
        sampled=len(data.clean) if is_sample else None,
    )
    if usage is None or fixed is None:
        return found
    read = _scaled(usage.input_tokens, fixed.input_tokens, by_length)
    if not isinstance(scorer, RemoteScorer):
        return replace(found, tokens=read)
    written, price = _scaled(usage.output_tokens, fixed.output_tokens, factor), scorer.meter.price
    cost = price and (price.of(Usage(0, read)), price.of(Usage(0, read, written)))
    requests = _scaled(usage.requests, fixed.requests, factor)
    return replace(found, requests=requests, tokens=read, max_output_tokens=written, cost=cost)


def describe_cuts(spec: str, dataset: Dataset) -> list[str]:
    """Says how many passages the model would cut: one sentence, or one for each member of an ensemble."""
    model, *_ = MODELS.build(spec).by_seed().values()  # seeds share their tokenizer
    parts = scorer_on(model, dataset, Runtime("cpu")).parts
    names = [f"Member {number} of {model.label}" for number in range(1, len(parts) + 1)] if parts[1:] else [model.label]
    return [f"{name} {_describe(part, dataset.items)}." for name, part in zip(names, parts, strict=True)]


def _describe(scorer: BaseScorer, items: Sequence[Item]) -> str:
    measured = []
    for item in items:
        try:
            measured += [scorer.measure_passage(scorer.query(item))] if item.passage else []
        except QueryError as error:
            raise ModelError(f"item {item.id}: {error}") from error
    if not measured:
        return "has no passage to cut"
    if None in measured:
        return "has no length limit that robustqa knows"
    lengths, cuts = zip(*filter(None, measured), strict=True)
    share = f"{sum(cuts):,} of {len(cuts):,} passages ({sum(cuts) / len(cuts):.1%})"
    return f"has no room for the whole of {share}. Tokens in a passage: {spread(lengths)}"
