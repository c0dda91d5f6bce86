"""Fetches and converts what `budwood demo` will ask for. This needs no engine."""

import os

from budwood.cli.demo import DEMO_MODEL
from budwood.models import names, resolve

resolve(os.environ.get("BUDWOOD_MODEL") or DEMO_MODEL)
if not os.environ.get("BUDWOOD_EMBEDDER"):
    resolve(names.DEFAULT_EMBEDDER)
    resolve(names.DEFAULT_DOCUMENT_EMBEDDER)
