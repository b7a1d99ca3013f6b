"""Oh et al.'s attack (2022, sections 4.1 and 4.4.2), and its control."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from random import Random
from typing import Any, ClassVar, Literal

from pydantic import Field

from robustqa.attacks.arguments import Argument, Predicate, find_predicates, is_usable, words_of
from robustqa.attacks.base import Attack, Edit, Editor, Kind, Skip
from robustqa.attacks.rules import folded, is_english
from robustqa.hashing import digest
from robustqa.item import Item
from robustqa.language.srl import label_roles, labeller_version


@dataclass(frozen=True)
class _Choice:
    slot: int
    predicate: Predicate
    argument: Argument


def _verbs_first(predicates: list[Predicate]) -> list[Predicate]:
    return [predicate for predicate in predicates if predicate.is_verb] or predicates


def _choose(item: Item, predicates: list[Predicate], rng: Random) -> _Choice | Skip:
    right = folded(item.answer_text or "")
    slots = [place for place, option in enumerate(item.options) if folded(option) != right]
    if not slots:
        return Skip("no wrong option")
    usable = [
        replace(predicate, arguments=arguments)
        for predicate in predicates
        if (arguments := tuple(argument for argument in predicate.arguments if is_usable(argument, item)))
    ]
    if not usable:
        return Skip("no usable argument")
    slot = rng.choice(slots)  # drawn first, so that every variant of the attack fills the same slot
    predicate = rng.choice(_verbs_first(usable))
    return _Choice(slot, predicate, rng.choice(predicate.arguments))


def _plant(item: Item, choice: _Choice, **notes: Any) -> Edit:
    options = list(item.options)
    options[choice.slot] = choice.argument.as_option(item)
    record = {
        "predicate": choice.predicate.text,
        "role": choice.argument.role,
        "slot": choice.slot,
        "replaced": item.options[choice.slot],
        "planted": options[choice.slot],
    }
    return Edit(replace(item, options=options), record | notes)


class SrlAttack(Attack):
    """Puts an argument of one of the question's verbs in place of a wrong option (Oh et al. 2022)."""

    keyword = "srl"
    kind: ClassVar[Kind] = "attack"
    is_random = plants_option = english_only = True

    arguments: Literal["content", "all"] = Field(
        "content", description="all keeps wh-phrases, pronouns, adverbs and markers, as the paper does"
    )

    @property
    def stream(self) -> str:
        return SrlAttack.keyword

    @property
    def family(self) -> str:
        return str(replace(self.as_spec(), name=SrlAttack.keyword))

    def version(self, pool: Sequence[Item]) -> str:
        return f"{self.revision}.{labeller_version()}"

    def _predicates(self, items: Iterable[Item]) -> dict[str, list[Predicate]]:
        questions = list(dict.fromkeys(item.question for item in items if is_english(item)))
        return {
            question: list(find_predicates(question, sentences, keep_all=self.arguments == "all"))
            for question, sentences in zip(questions, label_roles(questions), strict=True)
        }

    def editor(self, items: Sequence[Item], pool: Sequence[Item]) -> Editor:
        predicates = self._predicates(items)

        def edit(item: Item, rng: Random) -> Edit | Skip:
            choice = _choose(item, predicates[item.question], rng)
            return choice if isinstance(choice, Skip) else _plant(item, choice)

        return edit


class SrlControl(SrlAttack):
    """Fills the slot that srl would, with an argument of similar length from another question."""

    keyword = "srl-control"
    kind: ClassVar[Kind] = "control"

    def version(self, pool: Sequence[Item]) -> str:
        return f"{super().version(pool)}.{digest([item.content_hash for item in pool if is_english(item)])[:8]}"

    def editor(self, items: Sequence[Item], pool: Sequence[Item]) -> Editor:
        predicates = self._predicates([*pool, *items])
        by_length: dict[int, list[tuple[Item, Predicate, Argument]]] = defaultdict(list)
        for donor in filter(is_english, pool):
            for predicate in _verbs_first(predicates[donor.question]):
                for argument in predicate.arguments:
                    by_length[len(argument.text.split())].append((donor, predicate, argument))

        def edit(item: Item, rng: Random) -> Edit | Skip:
            choice = _choose(item, predicates[item.question], rng)
            if isinstance(choice, Skip):
                return choice
            wanted, own_words = len(choice.argument.text.split()), set(words_of(item.question))
            for length in sorted(by_length, key=lambda length: (abs(length - wanted), length)):
                offers = by_length[length]
                start = rng.randrange(len(offers))
                for step in range(len(offers)):
                    donor, predicate, argument = offers[(start + step) % len(offers)]
                    # Echoing the question is the attack, so the control must not do it by accident.
                    echoes = own_words & (argument.content or set(words_of(argument.text)))
                    if donor.question != item.question and not echoes and is_usable(argument, item):
                        return _plant(item, _Choice(choice.slot, predicate, argument), donor=donor.content_hash)
            return Skip("no other question has a usable argument")

        return edit
