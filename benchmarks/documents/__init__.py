"""Search and answers, on books with XQuAD's articles and planted facts among them."""

import argparse
from pathlib import Path

from benchmarks.setting import add_split

from .answering import declining, facts, speed
from .searching import growth, latency, paraphrases, search


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", type=Path, help="holds books/*.txt and xquad/xquad.{en,de,zh}.json")
    add_split(parser)
    parser.add_argument(
        "--limit",
        type=int,
        default=100,
        help="questions of each kind, or pages to grow from",
    )
    parser.add_argument(
        "--keep", type=Path, help="a folder that keeps the collections, for one split"
    )
    parser.add_argument("--answers", type=Path, help="a file that lets answering resume")
    parser.add_argument("--no-books", action="store_true", help="`search` the articles alone")
    parser.add_argument("--documents", type=Path, help="for `paraphrases`: a folder to add")
    parser.add_argument("--questions", type=Path, help="for `paraphrases`: questions on it")
    parser.set_defaults(context=4096)


PARTS = (search, paraphrases, latency, growth, facts, declining, speed)
