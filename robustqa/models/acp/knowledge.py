"""What an acp model knows of each question, and the check that a checkpoint has the sources it was trained with."""

import logging
from collections.abc import Iterable, Mapping

from robustqa.errors import DataError, ModelError, RobustQAError
from robustqa.hashing import digest
from robustqa.io.checkpoint import Checkpoint
from robustqa.language.amr import AmrSource
from robustqa.language.conceptnet.store import ConceptNetStore, default_store
from robustqa.language.graphs.builder import GraphBuilder, open_parser, open_store
from robustqa.language.graphs.graph import QuestionGraph
from robustqa.language.graphs.links import Link, QuestionPhrases, find_links, question_phrases
from robustqa.language.graphs.settings import GraphSettings
from robustqa.language.srl import label_roles, labeller_version
from robustqa.models.trained import Resource, TrainingRecord, without_folders

logger = logging.getLogger(__name__)

PARSER, STORE = "AMR parser", "ConceptNet store"


class Knowledge:
    """The graphs of questions and the links of their options, from an AMR parser and a ConceptNet store.

    `record` is that of the acp checkpoint `name`, or None if training starts from a plain encoder.
    """

    def __init__(
        self,
        name: str,
        record: TrainingRecord | None,
        settings: GraphSettings,
        selector: Checkpoint | None,
        *,
        reads_graph: bool,
        uses_links: bool,
    ) -> None:
        self._name, self._reads_graph, self.uses_links = name, reads_graph, uses_links
        self.warnings: list[str] = []
        try:
            self.parser = self._open_parser(settings, record.resources.get(PARSER) if record else None)
            self.store = self._open_store(settings, record)
            self.depends_on_ids = self.parser is not None and self.parser.depends_on_ids
        except RobustQAError as error:  # only this model fails, and a run's others go on
            raise ModelError(str(error)) from error
        self._builder = GraphBuilder(settings, self.parser, self.store, selector)
        self.identity = digest(self._builder.identity, uses_links and labeller_version())
        self._graphs: dict[str, QuestionGraph | None] = {}
        self._phrases: dict[str, QuestionPhrases] = {}

    def _warn(self, text: str) -> None:
        logger.warning("%s", text)
        self.warnings.append(text)

    def _open_parser(self, settings: GraphSettings, trained: Resource | None) -> AmrSource | None:
        if trained is None:
            return open_parser(settings)
        was = f"{self._name} was trained with the AMR parser"
        try:
            parser = open_parser(settings)
        except RobustQAError as error:
            remedy = "Add amr=SOURCE to its spec to say where that is, or to use another"
            raise ModelError(f"{was} {trained.description}, but {error}. {remedy}") from error
        # Only a warning: a PENMAN file of other questions, or a later release of the built-in parser, is expected.
        if parser and parser.identity != trained.identity:
            old, new = without_folders(trained.description), without_folders(parser.spec)
            self._warn(f"{was} {old}, and now has {'another version of it' if new == old else new}")
        return parser

    def _open_store(self, settings: GraphSettings, record: TrainingRecord | None) -> ConceptNetStore | None:
        if record is None or STORE not in record.resources or not settings.needs_store:
            return open_store(settings)
        trained = record.resources[STORE]
        was = f"{self._name} was trained with a ConceptNet store of {trained.description}"
        if settings.conceptnet != record.settings.get("conceptnet"):  # the user chose one
            store = open_store(settings)
            if store and store.contents.identity != trained.identity:
                self._warn(f"{was}, and now has {store.contents}")
            return store
        faults = []
        for path in dict.fromkeys([settings.locate(settings.conceptnet or str(default_store())), default_store()]):
            try:
                store = ConceptNetStore(path)
            except DataError:
                faults.append(f"there is no store at {path}")
                continue
            if store.contents.identity == trained.identity:
                return store
            faults.append(f"{path} holds {store.contents}")
        raise ModelError(
            f"{was}, but {' and '.join(faults)}. Run `robustqa conceptnet import` on those files, "
            "or add conceptnet=STORE to its spec, with a store at another path"
        )

    def resources(self) -> dict[str, Resource]:
        """The parser and the store, as a training record names them."""
        found = {}
        if self.parser:
            found[PARSER] = Resource(identity=self.parser.identity, description=self.parser.spec)
        if self.store:
            found[STORE] = Resource(identity=self.store.contents.identity, description=str(self.store.contents))
        return found

    def gather(self, questions: Mapping[str, str | None]) -> None:
        """Parses those of the questions, each with its item's id, that are new. Many at once are much faster."""
        fresh = {question: id_ for question, id_ in questions.items() if question not in self._graphs}
        if not fresh:
            return
        try:
            graphs = self._builder.build(fresh) if self._reads_graph else {}
        except DataError as error:
            raise ModelError(str(error)) from error
        if self.uses_links:
            self._phrases.update(zip(fresh, map(question_phrases, label_roles(fresh)), strict=True))
        self._graphs |= {question: graphs.get(question) for question in fresh}

    def graph(self, question: str) -> QuestionGraph | None:
        """The graph of a question that was gathered, or None if the model reads no graphs."""
        return self._graphs[question]

    def graphs(self, questions: Iterable[str]) -> list[QuestionGraph]:
        """The graphs of these questions, or an empty list if the model reads none."""
        return [graph for question in questions if (graph := self._graphs[question])]

    def links(self, question: str, option: str) -> list[Link]:
        """The links between an option and a question that was gathered."""
        if not self.uses_links or self.store is None:
            return []
        graph = self._graphs[question]
        links = find_links(option, self._phrases[question], graph, self.store)
        return links if graph else [link for link in links if link.relation]  # the control counts edges alone
