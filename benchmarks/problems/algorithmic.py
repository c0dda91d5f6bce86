"""Seven algorithmic families from reasoning-gym, with short prompts and a fixed count of numbers.

The programs, rewordings and edits are model-written. Each data set has its default settings,
except where those would let the wording vary.
"""

from itertools import count

from .family import Edit, Family, SenselessError


def _gcd(*values):
    return max(d for d in range(1, int(min(values)) + 1) if all(v % d == 0 for v in values))


def _lcm(first, *others):
    return next(m for m in count(int(first), int(first)) if all(m % v == 0 for v in others))


def _digits(n, base):
    """The digits of a positive number, lowest first."""
    return [int(n % base), *_digits(n // base, base)] if n else []


def _primes(start, end):
    sieve = set(range(2, int(end) + 1))
    for n in range(2, int(end**0.5) + 1):
        sieve.difference_update(range(n * n, int(end) + 1, n))
    return [p for p in sieve if p >= start]


def _convert(number, source, target):
    digits = _digits(number, 10)
    if not digits or max(digits) >= source or target > 10:
        raise SenselessError
    value = sum(d * source**i for i, d in enumerate(digits))
    return sum(d * 10**i for i, d in enumerate(_digits(value, target)))


def _chain(v):
    return (v.a + v.b + v.d) - v.c


ALGORITHMIC = [
    Family(
        "gcd",
        "gcd",
        "a b",
        "import math\nprint(math.gcd(a, b))",
        (
            "What is the largest whole number that divides both {a} and {b}?",
            "The numbers {b} and {a} have some factors in common. Give the highest one.",
        ),
        lambda v: _gcd(v.a, v.b),
        "a",
        [
            Edit(
                "reversed",
                "Greatest Common Divisor (GCD) of these numbers: {a}, {b}. Give only the GCD",
                "Least Common Multiple (LCM) of these numbers: {a}, {b}. Give only the LCM",
                lambda v: _lcm(v.a, v.b),
            ),
            Edit(
                "negated",
                "Give only the GCD",
                "Give not the GCD but its square",
                lambda v: _gcd(v.a, v.b) ** 2,
            ),
            Edit(
                "added-sentence",
                "Give only",
                "Double both numbers first. Give only",
                lambda v: _gcd(2 * v.a, 2 * v.b),
            ),
            Edit(
                "changed-units", "{a}, {b}", "{a} dozen, {b} dozen", lambda v: 12 * _gcd(v.a, v.b)
            ),
        ],
    ),
    Family(
        "lcm",
        "lcm",
        "a b",
        "import math\nprint(math.lcm(a, b))",
        (
            "What is the smallest positive whole number that is a multiple of both {a} and {b}?",
            "The numbers {b} and {a} have many multiples in common. Give the lowest positive one.",
        ),
        lambda v: _lcm(v.a, v.b),
        "a",
        [
            Edit(
                "reversed",
                "Least Common Multiple (LCM)",
                "Greatest Common Divisor (GCD)",
                lambda v: _gcd(v.a, v.b),
            ),
            Edit(
                "negated",
                "the Least Common Multiple (LCM)",
                "the product, not the Least Common Multiple (LCM),",
                lambda v: v.a * v.b,
            ),
            Edit(
                "added-sentence",
                "{a}, {b}",
                "{a}, {b}. Then double it.",
                lambda v: 2 * _lcm(v.a, v.b),
            ),
            Edit(
                "added-sentence",
                "{a}, {b}",
                "{a}, {b}. Include 7 among the numbers.",
                lambda v: _lcm(v.a, v.b, 7),
            ),
            Edit("changed-units", "{a}, {b}", "{a} dozen, {b}", lambda v: _lcm(12 * v.a, v.b)),
        ],
    ),
    Family(
        "count_bits",
        "count_bits",
        "_ number",
        'ones = bin(number).count("1")\nprint(ones)',
        (
            "If you write {number} in binary, how many of its digits are ones?",
            "Take the number {number} and count the 1 bits that are set in its binary form.",
        ),
        lambda v: sum(_digits(v.number, 2)),
        "number",
        [
            Edit("reversed", "many 1 bits", "many 0 bits", lambda v: _digits(v.number, 2).count(0)),
            Edit(
                "negated",
                "1 bits are there",
                "bits are not 1",
                lambda v: _digits(v.number, 2).count(0),
            ),
            Edit(
                "added-sentence",
                "?",
                "? Leave out the leading bit.",
                lambda v: sum(_digits(v.number, 2)) - 1,
            ),
            Edit(
                "changed-units",
                "bits are there in the binary",
                "digits are there in the decimal",
                lambda v: _digits(v.number, 10).count(1),
            ),
        ],
        signed=True,
    ),
    Family(
        "count_primes",
        "count_primes",
        "start end",
        "def is_prime(n):\n"
        "    return n > 1 and all(n % d for d in range(2, int(n**0.5) + 1))\n"
        "print(sum(is_prime(n) for n in range(start, end + 1)))",
        (
            "Of the integers from {start} to {end}, both ends included, how many are prime?",
            "Give the number of primes that are at most {end} and at least {start}.",
        ),
        lambda v: len(_primes(v.start, v.end)),
        "end",
        [
            Edit(
                "reversed",
                "between {start} and {end} (inclusive)",
                "below {start}",
                lambda v: len(_primes(1, v.start - 1)),
            ),
            Edit(
                "negated",
                "prime numbers",
                "non-prime whole numbers",
                lambda v: v.end - v.start + 1 - len(_primes(v.start, v.end)),
            ),
            Edit(
                "added-sentence",
                "?",
                "? Count only those that end in seven.",
                lambda v: sum(p % 10 == 7 for p in _primes(v.start, v.end)),
            ),
        ],
        signed=True,
    ),
    Family(
        "products",
        "products",
        "a b",
        "product = a * b\nprint(product)",
        (
            "What do you get when you multiply {a} by {b}?",
            "Work out the product of the two numbers {b} and {a}.",
        ),
        lambda v: v.a * v.b,
        "b",
        [
            Edit(
                "reversed",
                "multiplication: {a} * {b}",
                "subtraction: {b} - {a}",
                lambda v: v.b - v.a,
            ),
            Edit("negated", "* {b}", "* -{b}", lambda v: -v.a * v.b),
            Edit("negated", ": {a}", ": -{a}", lambda v: -v.a * v.b),
            Edit("added-sentence", "Give only", "Then add one. Give only", lambda v: v.a * v.b + 1),
            Edit("changed-units", "* {b}", "* {b} thousand", lambda v: v.a * v.b * 1000),
        ],
        signed=True,
    ),
    Family(
        "chain_sum",
        "chain_sum",
        "a b c d",
        "result = a + b - c + d\nprint(result)",
        (
            "Start with {a}, add {b}, take away {c} and then add {d}. What number do you reach?",
            "Subtract {c} from the sum of {d}, {a} and {b}, and give the result.",
        ),
        _chain,
        "b",
        [
            Edit("reversed", "+ {b} - {c}", "- {b} + {c}", lambda v: v.a - v.b + v.c + v.d),
            Edit("negated", ": {a}", ": -{a}", lambda v: _chain(v) - 2 * v.a),
            Edit(
                "added-sentence",
                "State",
                "Double the last term first. State",
                lambda v: _chain(v) + v.d,
            ),
            Edit("changed-units", "{d} =", "{d} thousand =", lambda v: _chain(v) + 999 * v.d),
        ],
        swaps=("b c", "a c"),
        config={"min_terms": 4, "max_terms": 4},
        pattern=r"\d \+ \d+ - \d+ \+ \d",
        signed=True,
    ),
    Family(
        "base_conversion",
        "base_conversion",
        "_ _ source number target",
        'value, digits = int(str(number), source), ""\n'
        "while value:\n"
        "    value, digits = value // target, str(value % target) + digits\n"
        "print(digits or 0)",
        (
            "In base {source}, a number is written {number}. How is it written in base {target}?",
            "Give the base {target} form of {number}, which is a numeral in base {source}.",
        ),
        lambda v: _convert(v.number, v.source, v.target),
        "target",
        [
            Edit(
                "negated",
                "to base-{target}",
                "not to base-{target} but to decimal",
                lambda v: _convert(v.number, v.source, 10),
            ),
            Edit(
                "added-sentence",
                "to base-{target}",
                "to base-{target}. Then give only the sum of its digits, in decimal.",
                lambda v: sum(_digits(_convert(v.number, v.source, v.target), 10)),
            ),
            Edit(
                "changed-units",
                "to base-{target}",
                "to binary",
                lambda v: _convert(v.number, v.source, 2),
            ),
        ],
        swaps=("source target",),
        config={"min_base": 3, "max_base": 9},
    ),
]
