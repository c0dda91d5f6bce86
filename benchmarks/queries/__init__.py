"""Verified queries: how many questions they answer rightly with no language model, and how soon."""

import argparse
from pathlib import Path

from benchmarks.queries.chart import chart
from benchmarks.queries.speed import speed
from benchmarks.queries.text2sql import DataSet
from benchmarks.queries.tuning import tune
from benchmarks.setting import Setting

_SETS = {
    "GeoQuery": ("geography", True),
    "Advising": ("advising", True),
    "Advising, with empty tables": ("advising", False),
}


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "text2sql", type=Path, help="the folder of geography.json and advising.json"
    )
    parser.add_argument("--embedder")
    parser.add_argument("--chart", type=Path, help="an SVG file to write")
    parser.add_argument("--cases", type=Path, help="a file for the evidence that `tune` weighed")
    parser.add_argument("--rows", type=int, default=10_000_000, help="of the table for `speed`")
    parser.add_argument("--postgres", help="for `speed`, the URL of a scratch database")


def accuracy(setting: Setting) -> None:
    curves = {}
    for title, (name, with_values) in _SETS.items():
        data = DataSet(setting.text2sql, name, setting.work, with_values=with_values)
        tests = [one for one in data.examples if one.is_test]
        with setting.budwood(title, embedder=setting.embedder) as budwood:
            budwood.connect(data.database)
            library, train = budwood.library(), [one for one in data.examples if not one.is_test]
            setting.record(title, f"taught, of {len(train):,}", data.teach(library, train))
            usual = [library.solve(one.text, guess=False) for one in tests]
            eager = [
                solution if solution.sql else library.solve(one.text, guess=False, min_confidence=0)
                for one, solution in zip(tests, usual, strict=True)
            ]
            setting.expect(not budwood.loaded, f"{title}: a language model was loaded")
        right = [data.is_right(one, s.program) for one, s in zip(tests, eager, strict=True)]
        given = [ok for ok, solution in zip(right, usual, strict=True) if solution.sql]
        trusted = [
            (one, ok)
            for one, ok, s in zip(tests, right, usual, strict=True)
            if s.status != "unverified"
        ]
        figures = {
            "test questions": len(tests),
            "right, with --min-confidence 0 (%)": 100 * sum(right) / len(tests),
            "right, by default (%)": 100 * sum(given) / len(tests),
            "answered, by default (%)": 100 * len(given) / len(tests),
            "right among those (%)": 100 * sum(given) / max(len(given), 1),
            "verified or derived": len(trusted),
            "wrong among those": sum(not ok for _, ok in trusted),
        }
        for figure, value in figures.items():
            setting.record(title, figure, value)
        wrong = [one.text for one, ok in trusted if not ok]
        setting.expect(not wrong, f"{title}: wrong answers are trusted: {wrong}")
        sure = [(1.0 if s.confidence is None else s.confidence) if s.sql else -1 for s in eager]
        kept = (
            [ok for ok, one in zip(right, sure, strict=True) if one >= least]
            for least in sorted(set(sure) - {-1})
        )
        points = [
            (len(some) / len(tests), sum(some) / max(len(some), 1)) for some in (*kept, given)
        ]
        curves[title] = points[:-1], points[-1]
    if setting.chart:
        setting.chart.write_text(chart(curves))


PARTS = [accuracy, speed, tune]
