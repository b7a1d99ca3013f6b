"""The plainest scorers: one option at a time, with no batching, packing or cache, and none of robustqa's code."""

from functools import cache

import torch
import transformers

BLANK = "@placeholder"


@cache
def _load(auto_class, name):
    model = getattr(transformers, auto_class).from_pretrained(name, dtype=torch.float32).eval()
    return transformers.AutoTokenizer.from_pretrained(name), model.requires_grad_(False)


def mlm(name, item, max_length=512, pieces="mean"):
    tokenizer, model = _load("AutoModelForMaskedLM", name)
    question = item.question if BLANK in item.question else f"{item.question} {BLANK}."
    start = question.index(BLANK)
    scores = []
    for option in item.options:
        texts = [question.replace(BLANK, option), *filter(None, [item.passage])]
        inputs = tokenizer(*texts, truncation="only_second", max_length=max_length, return_tensors="pt")
        first = len(tokenizer.tokenize(question[:start].rstrip())) + 1
        places = range(first, inputs.char_to_token(start + len(option) - 1) + 1)
        targets = inputs["input_ids"][0].clone()
        inputs["input_ids"][0, places] = tokenizer.mask_token_id
        total = 0
        for place in places:
            total += model(**inputs).logits[0, place].log_softmax(0)[targets[place]].item()
            if pieces == "chain":
                inputs["input_ids"][0, place] = targets[place]
        scores.append(total if pieces == "sum" else total / len(places))
    return scores


def log_likelihood(name, prompt, continuation):
    tokenizer, model = _load("AutoModelForCausalLM", name)
    ids = tokenizer(prompt + continuation, add_special_tokens=False).input_ids
    start = len(tokenizer(prompt, add_special_tokens=False).input_ids)
    log_probabilities = model(torch.tensor([ids]), use_cache=False).logits[0].log_softmax(1)
    return sum(log_probabilities[place - 1, ids[place]].item() for place in range(start, len(ids)))


def causal(name, item):
    opening = f"{item.passage}\n" if item.passage else ""
    if BLANK in item.question:
        before, after = item.question.split(f" {BLANK}")
        return [log_likelihood(name, f"{opening}Question: {before}", f" {option}{after}") for option in item.options]
    return [
        log_likelihood(name, f"{opening}Question: {item.question}\nAnswer:", f" {option}") for option in item.options
    ]


def mcq(name, item, max_length=512):
    tokenizer, model = _load("AutoModelForMultipleChoice", name)
    scores = []
    for option in item.options:
        if BLANK in item.question:
            texts = [*filter(None, [item.passage]), item.question.replace(BLANK, option)]
        else:
            texts = [item.passage, f"{item.question} {option}"] if item.passage else [item.question, option]
        inputs = tokenizer(*texts, truncation="only_first", max_length=max_length, return_tensors="pt")
        scores.append(model(**{key: value[None] for key, value in inputs.items()}).logits.item())
    return scores
