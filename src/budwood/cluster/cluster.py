"""Long work, done ahead on a cluster.

The ordinary code still runs here, and finds each model call answered and each block stored. So
the outcome is that of one process, and whatever a worker did not foresee is only computed again.
"""

import contextlib
from collections.abc import Callable, Generator, Sequence
from dataclasses import asdict
from functools import partial
from typing import Any

from budwood import BadRow, Budwood, Evaluation, InputError, Learned, Task, WarmPlan
from budwood.cluster import jobs
from budwood.cluster.connection import Recipe
from budwood.cluster.drafts import Drafts
from budwood.cluster.spreading import spread
from budwood.documents import asking
from budwood.documents.archive import Archive
from budwood.library.catalog import Catalog
from budwood.library.verify import can_verify
from budwood.sharing.remote.bucket import Bucket
from budwood.util.progress import Progress


class Cluster:
    def __init__(self, budwood: Budwood, address: str) -> None:
        if not budwood.remote:
            raise InputError("Workers share their blocks through a remote. Give --remote URL too.")
        self.address = address
        self._budwood, self._model, self._session = budwood, budwood._model, budwood._session
        self._bucket = Bucket(budwood.remote, budwood._passphrase, budwood.home)

    def recipe(self) -> Recipe:
        self._bucket.check_format(create=True)
        return Recipe.of(self._model, self._session, self._bucket.url, self._budwood.embedder)

    def warm(self, collection: str, on_plan: Callable[[WarmPlan], None]) -> WarmPlan:
        def is_cold(text: str) -> bool:
            return bool(self._model.unstored(asking.prompt_for([text]), self._session)[1])

        def warm_ahead(plan: WarmPlan) -> None:
            on_plan(plan)
            texts = Archive(self._session.tenant, collection).page_texts()
            if cold := list(filter(is_cold, dict.fromkeys(texts if plan.cold_pages else ()))):
                for done, _ in enumerate(spread(self.address, self.recipe(), jobs.warm, cold), 1):
                    self._report("Warming on the cluster", done, len(cold))

        return self._budwood.documents(collection).warm(warm_ahead)

    def learn(
        self,
        collection: str,
        rows: Sequence[Task | BadRow],
        *,
        on_result: Callable[[Learned], None],
        **options: Any,
    ) -> list[Learned]:
        if "://" in (options.get("teacher") or ""):
            raise InputError("A teacher's URL cannot be spread. Leave out --ray.")
        catalog, drafts = Catalog(self._session.tenant, collection), Drafts()
        needs_model = [_needs_model(row, catalog) for row in rows]
        wanted = [row for row, needs in zip(rows, needs_model, strict=True) if needs]
        if not wanted:
            return self._budwood.library(collection).learn(rows, on_result=on_result, **options)
        coming = iter(needs_model)
        library = jobs.sharing_library(self._budwood, collection, drafts)
        ahead = self._ahead(jobs.learn, wanted, catalog, options | {"approve": None})
        with contextlib.closing(ahead) as results:

            def get_next_drafts() -> None:
                drafts.clear()
                drafts.update(next(results) if next(coming, False) else {})

            def after_each(learned: Learned) -> None:
                on_result(learned)
                get_next_drafts()

            get_next_drafts()
            return library.learn(rows, on_result=after_each, **options)

    def evaluate(self, collection: str, tasks: Sequence[Task], **options: Any) -> Evaluation:
        catalog = Catalog(self._session.tenant, collection)
        results = self._ahead(jobs.evaluate, tasks, catalog, options) if tasks else ()
        for done, rows in enumerate(results, 1):
            catalog.add_remembered(rows)
            self._report("Evaluating on the cluster", done, len(tasks))
        options["resume"] = True
        return self._budwood.library(collection).evaluate(tasks, **options)

    def _ahead(
        self,
        job: Callable[..., object],
        tasks: Sequence[Task | BadRow],
        catalog: Catalog,
        options: dict[str, Any],
    ) -> Generator[Any, None, None]:
        job, pieces = partial(job, collection=catalog.collection, **options), [*map(asdict, tasks)]
        return spread(self.address, self.recipe(), job, pieces, catalog.data.copy())

    def _report(self, task: str, done: int, total: int) -> None:
        self._session.on_progress(Progress(task, done, total, "items"))


def _needs_model(row: Task | BadRow, catalog: Catalog) -> bool:
    if not isinstance(row, Task) or row.program is not None or row.sql:
        return False
    return can_verify(row, None) and not catalog.with_problem(row.problem)
