"""Fitting the weights of the evidence, and the default confidence, on training questions alone."""

import collections
import json
import random
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.queries.text2sql import DataSet, Example
from benchmarks.setting import Setting
from budwood import Library
from budwood.library.queries.calling import Call, Caller
from budwood.library.queries.evidence import Evidence
from budwood.library.queries.mentions import asked, today

_EXAMPLES = Path(__file__).parents[2] / "examples"
_FOLDS = {"geography": (6, 6), "advising": (6, 1)}
_SMALL_LIBRARIES, _SMALL_METHODS, _SMALL_QUESTIONS = 8, 20, 60
_PENALTY = 2e-4
WANTED = 0.95


def tune(setting: Setting) -> None:
    """Questions are held out of large libraries, and of small ones such as a firm starts with."""
    cases = collections.defaultdict(lambda: collections.defaultdict(list))
    with (
        setting.budwood(embedder=setting.embedder) as budwood,
        setting.budwood(embedder="none") as plain,
    ):
        _remember_vectors(budwood._embedder)
        for name in _FOLDS:
            data = DataSet(setting.text2sql, name, setting.work)
            for number, (group, taught, held_out) in enumerate(_splits(data)):
                budwood.connect(data.database, collection=f"{name}{number}")
                data.teach(budwood.library(f"{name}{number}"), taught)
                for mode, own in (("with the embedder", budwood), ("by words", plain)):
                    library = own.library(f"{name}{number}")
                    cases[mode][group] += [
                        _case(one.text, library, partial(_runs_its_query, data, one))
                        for one in held_out
                    ]
        budwood.connect(_EXAMPLES / "shop.sqlite")
        budwood.library().learn(_EXAMPLES / "shop-questions.csv")
        questions = json.loads(Path(__file__).with_name("shop.json").read_text())["questions"]
        for mode, own in (("with the embedder", budwood), ("by words", plain)):
            cases[mode]["shop"] = [
                _case(text, own.library(), lambda call, name=name: call.query.name == name)
                for name, texts in questions.items()
                for text in texts
            ]
    if setting.cases:
        Path(setting.cases).write_text(json.dumps(cases))
    for mode, groups in cases.items():
        weights = fitted_weights(groups)
        for name, weight in zip((*Evidence._fields, "bias"), weights, strict=True):
            setting.record(f"{mode}, weights", name, round(weight, 2))
        for group, some in groups.items():
            answers = [answer_to(case, weights) for case in some]
            setting.record(f"{mode}, {group}", "right", 100 * np.mean([ok for _, ok in answers]))
            least = least_confidence(answers)
            kept = [ok for sure, ok in answers if sure >= least]
            setting.record(f"{mode}, {group}", "confidence at which 95% are right", least)
            setting.record(f"{mode}, {group}", "right there", 100 * sum(kept) / len(some))


def least_confidence(answers: list[tuple[float, bool]]) -> float:
    steps = (step / 100 for step in range(1, 101))
    right = {least: [ok for sure, ok in answers if sure >= least] for least in steps}
    return next((least for least, oks in right.items() if sum(oks) >= WANTED * len(oks)), 1.0)


def answer_to(case: dict, weights: np.ndarray) -> tuple[float, bool]:
    if case["settled"] is not None or not case["rows"]:
        return float(case["settled"] is not None), bool(case["settled"])
    odds = np.exp(np.array(case["rows"]) @ weights[:-1] + weights[-1])
    total = 1 + sum(odds[np.array(case["effects"]) == one].max() for one in set(case["effects"]))
    return odds.max() / total, case["right"][odds.argmax()]


def fitted_weights(groups: dict[str, list[dict]]) -> np.ndarray:
    """A conditional logit in which "none of these" scores 0. Each group weighs the same."""
    cases = [(one, 1 / len(some)) for some in groups.values() for one in some if one["rows"]]
    width, most = len(Evidence._fields) + 1, 1 + max(len(one["rows"]) for one, _ in cases)
    inputs, present = np.zeros((len(cases), most, width)), np.zeros((len(cases), most))
    right, shares = present.copy(), np.array([share for _, share in cases]) / len(groups)
    for at, (case, _) in enumerate(cases):
        count = len(case["rows"])
        inputs[at, 1 : count + 1] = [[*row, 1] for row in case["rows"]]
        present[at, : count + 1] = 1
        right[at, : count + 1] = [not any(case["right"]), *case["right"]]
    weights = np.zeros(width)
    for _ in range(40):
        odds = np.exp((inputs @ weights).clip(-60, 60)) * present
        chances, wanted = (some / some.sum(1, keepdims=True) for some in (odds, odds * right))
        mean = np.einsum("qc,qcf->qf", chances, inputs)
        slope = shares @ (mean - np.einsum("qc,qcf->qf", wanted, inputs)) + _PENALTY * weights
        spread = (inputs - mean[:, None]) * np.sqrt(chances * shares[:, None])[..., None]
        flat = spread.reshape(-1, width)
        weights -= 0.5 * np.linalg.solve(flat.T @ flat + _PENALTY * np.eye(width), slope)
    return weights


def _splits(data: DataSet):
    train, chance = [one for one in data.examples if not one.is_test], random.Random(0)
    chance.shuffle(train)

    def some(items: list, count: int) -> list:
        return chance.sample(items, min(count, len(items)))

    parts, used = _FOLDS[data.name]
    for fold in range(used):
        taught = [one for at, one in enumerate(train) if at % parts != fold]
        yield data.name, taught, train[fold::parts]
    by_query = collections.defaultdict(list)
    for one in train:
        by_query[one.query].append(one)
    for _ in range(_SMALL_LIBRARIES):
        queries = some([q for q in by_query if len(by_query[q]) > 3], _SMALL_METHODS)
        taught = [one for q in queries for one in chance.sample(by_query[q], chance.randint(1, 3))]
        known = [one for one in train if one.query in queries and one not in taught]
        others = [one for one in train if one.query not in queries]
        held_out = some(known, _SMALL_QUESTIONS * 2 // 3)
        yield f"small {data.name}", taught, held_out + some(others, _SMALL_QUESTIONS // 3)


def _runs_its_query(data: DataSet, example: Example, call: Call) -> bool:
    return data.is_right(example, call.filled.shown)


def _case(text: str, library: Library, is_right: Callable[[Call], bool]) -> dict:
    caller = Caller(library._queries(), asked(text, today()))
    sure, weighed = caller.best(2.0), list(caller.weighed())
    return {
        "text": text,
        "settled": is_right(sure) if isinstance(sure, Call) else None,
        "rows": []
        if sure and not isinstance(sure, Call)
        else [[*one.evidence] for _, one in weighed],
        "effects": [call.effect for call, _ in weighed],
        "right": [is_right(call) for call, _ in weighed],
        "taught": [call.query.problem for call, _ in weighed],
    }


def _remember_vectors(embedder) -> None:
    known, embed = {}, embedder.embed

    def remembering(texts):
        if new := [text for text in texts if text not in known]:
            known.update(zip(new, embed(new), strict=True))
        return np.stack([known[text] for text in texts])

    embedder.embed = remembering
