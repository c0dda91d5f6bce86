"""Small edits to an instance that change its right answer."""

from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction
from types import SimpleNamespace

from .family import Formula, SenselessError
from .instances import Instance
from .numerals import numbers, refill, spell

NearMiss = tuple[str, str, Fraction | None]  # group, problem, answer


def near_misses(instance: Instance) -> Iterator[NearMiss]:
    """Every edit that leaves a sensible problem. No answer comes from the program."""
    assert _answer(instance, instance.family.formula, {}) == Fraction(instance.answer), instance
    yield from _swapped(instance)
    yield from _edited(instance)
    yield from _spelled(instance)


def _swapped(instance: Instance) -> Iterator[NearMiss]:
    for pair in instance.family.swaps:
        a, b = pair.split()
        changes = {a: instance.values[b], b: instance.values[a]}
        with suppress(SenselessError):
            answer = _new_answer(instance, instance.family.formula, changes)
            yield "reversed", _with(instance, changes), answer


def _edited(instance: Instance) -> Iterator[NearMiss]:
    for group, old, new, formula in instance.family.edits:
        assert instance.fill(old) in instance.problem, (old, instance.problem)
        problem = instance.problem.replace(instance.fill(old), instance.fill(new), 1)
        with suppress(SenselessError):
            yield group, problem, _new_answer(instance, formula, {}) if formula else None


def _spelled(instance: Instance) -> Iterator[NearMiss]:
    slot = instance.family.spelled
    value = int(instance.values[slot])
    for other in (value + 1, value - 1, value + 2, value * 2):
        if other > 1:
            with suppress(SenselessError):
                answer = _new_answer(instance, instance.family.formula, {slot: str(other)})
                yield "number-words", _with(instance, {slot: spell(other)}), answer
                return


def _with(instance: Instance, changes: dict[str, str]) -> str:
    pairs = zip(instance.family.slots.split(), numbers(instance.problem), strict=True)
    return refill(instance.problem, (changes.get(slot, number) for slot, number in pairs))


def _answer(instance: Instance, formula: Formula, changes: dict[str, str]) -> Fraction:
    values = {slot: Fraction(number) for slot, number in (instance.values | changes).items()}
    return Fraction(formula(SimpleNamespace(**values)))


def _new_answer(instance: Instance, formula: Formula, changes: dict[str, str]) -> Fraction:
    answer = _answer(instance, formula, changes)
    possible = answer.denominator == 1 and (answer > 0 or instance.family.signed)
    if not possible or answer == Fraction(instance.answer):
        raise SenselessError
    return answer
