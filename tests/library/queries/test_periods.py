import datetime

import pytest

from budwood.library.reading.periods import periods_in

TODAY = datetime.date(2026, 3, 31)


@pytest.mark.parametrize(
    ("text", "period"),
    [
        ("yesterday", "2026-03-30"),
        ("last week", "2026-03-23/2026-03-29"),
        ("this month", "2026-03-01/2026-03-31"),
        ("the previous quarter", "2025-10-01/2025-12-31"),
        ("next year", "2027-01-01/2027-12-31"),
        ("the last 30 days", "2026-03-01/2026-03-31"),
        ("the past one month", "2026-02-28/2026-03-31"),
        ("two months ago", "2026-01-01/2026-01-31"),
        ("year to date", "2026-01-01/2026-03-31"),
        ("February 2024", "2024-02-01/2024-02-29"),
        ("2024-02", "2024-02-01/2024-02-29"),
        ("May last year", "2025-05-01/2025-05-31"),
        ("last March", "2025-03-01/2025-03-31"),
        ("November", "2025-11-01/2025-11-30"),
        ("Q2 2025", "2025-04-01/2025-06-30"),
        ("the third quarter of 2025", "2025-07-01/2025-09-30"),
        ("YTD", "2026-01-01/2026-03-31"),
        ("the past week", "2026-03-24/2026-03-31"),
        ("the day before yesterday", "2026-03-29"),
        ("may we see", None),
        ("the last 9999 years", None),
        ("2026-02-30/2026-03-01", None),
    ],
)
def test_a_period_is_read_whole(text, period):
    found = [(str(one.period), one.start, one.end) for one in periods_in(text, "en", TODAY)]
    assert found == [(period, 0, len(text))] * bool(period)
