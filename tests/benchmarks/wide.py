"""Times each feature on one size of data and on ten times as much, and checks the totals."""

import argparse
import json
import os
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import replace
from decimal import Decimal

from measuring import (
    DAY,
    Folder,
    Sales,
    Server,
    Timing,
    answer_of,
    describe,
    median_seconds,
    parser_for,
    print_table,
    tenants_in_shanghai,
    timed,
)

GROWTH = 10
CONNECTIONS = 64
TENANTS_IN_A_FILE = 10_000
DEFINITIONS = f"""{tenants_in_shanghai(["acme"])}
[reports.monthly]
period = "month"
by = ["channel", "region"]
metrics = ["orders", "gross", "buyers"]

[reports.yearly]
period = "year"
by = ["channel", "region"]
metrics = ["orders", "gross", "buyers"]

[reports.by_user]
period = "day"
by = ["user_id"]
metrics = ["orders", "gross", "refunds", "fees", "net"]

[rankings.top_buyers]
period = "day"
metric = "gross"
target = "user_id"
"""
# Each with the share of `--events` that it has, so that no file is much over a gigabyte.
SHAPES = {
    "CSV": (1, Sales(0)),
    "CSV of a year, in no order": (1, Sales(0, days=365, shuffled=True)),
    "CSV without ids": (1, Sales(0, has_ids=False)),
    "CSV of 60 columns": (5, Sales(0, extra_columns=51)),
    "CSV with 150 Chinese characters a row": (5, Sales(0, has_notes=True)),
    "gzipped CSV": (5, Sales(0, format="csv.gz")),
    "JSON Lines": (2, Sales(0, format="jsonl")),
    "a JSON array": (2, Sales(0, format="json")),
    "Parquet": (1, Sales(0, format="parquet")),
    "xlsx": (20, Sales(0, format="xlsx")),
}

# What was done, to how many of what, and how long it took.
Measured = Iterator[tuple[str, int, Timing]]


class Trial:
    """One workload at one size, from an empty store."""

    def __init__(self, options: argparse.Namespace, events: int) -> None:
        self.options, self.events = options, events

    def folder(self) -> "closing[Folder]":
        return closing(Folder(self.options, DEFINITIONS))

    def load(self, folder: Folder, sales: Sales) -> Timing:
        return folder.time("--json", "import", sales.warm_file(self.options.cache))

    def check(self, folder: Folder, sales: Sales) -> None:
        """The ledger must hold these sales and no others."""
        [total] = folder.ask("query", "--metric", "gross", "--date", "2025", "--to", "2026")["totals"]
        require_equal(total["gross"], sales.gross(self.options.cache))

    def files(self) -> Measured:
        for name, (share, shape) in SHAPES.items():
            sales = replace(shape, events=self.events // share)
            with self.folder() as folder:
                yield f"Import {name}", sales.events, self.load(folder, sales)
                self.check(folder, sales)

    def uploads(self) -> Measured:
        for name in "CSV", "Parquet":
            sales = replace(SHAPES[name][1], events=self.events)
            with self.folder() as folder:
                file = sales.warm_file(self.options.cache)
                with closing(Server(folder)) as server:
                    os.environ["DAYBOOK_KEY"] = server.key
                    upload, _ = timed(self.options.daybook, "--url", server.url, "--json", "import", file)
                yield f"Import {name} over HTTP", self.events, replace(upload, peak_bytes=server.peak_bytes)
                self.check(folder, sales)

    def repeats(self) -> Measured:
        sales = Sales(self.events)
        with self.folder() as folder:
            self.load(folder, sales)
            yield "Import the same file again", self.events, self.load(folder, sales)
            corrected = replace(sales, corrected_percent=1)
            yield "Import it with 1% of its rows corrected", self.events, self.load(folder, corrected)
            self.check(folder, sales)

    def periods(self) -> Measured:
        sales = Sales(self.events, days=160)
        with self.folder() as folder:
            self.load(folder, sales)
            days = ["--date", "2026-01-03", "--to", DAY]
            later = ["--now", "2027-01-02T00:00:00Z"]
            yield "Close 160 days", self.events, folder.time("close", "sales", *days)
            month = folder.time("close", "monthly", "--date", "2026-05")
            yield "Close a month", self.events * 31 // 160, month
            yield "Close a year", self.events, folder.time(*later, "close", "yearly", "--date", "2026")
            [total] = folder.ask(*later, "show", "yearly", "--date", "2026")["totals"]
            require_equal(total["gross"], sales.gross(self.options.cache))
            query = ["query", "--metric", "buyers", "--by", "channel", "--every", "month", *days]
            yield "Query buyers by month, over 160 days", self.events, folder.time(*query)

    def groups(self) -> Measured:
        users = self.events // 10
        report = ["by_user", "--date", DAY]
        with self.folder() as folder:
            self.load(folder, Sales(self.events, users=users))
            yield "Close a ranking of users", users, folder.time("close", "top_buyers", "--date", DAY)
            yield "Close a report by user", users, folder.time("close", *report)
            self.load(folder, Sales(100, first=self.events, users=users))
            yield "Revise it after 100 late events", users, folder.time("close", *report)
            for command in "diff", "verify", "show":
                yield f"`{command}` it", users, folder.time(command, *report)
            yield "`events` behind one row", users, folder.time("events", *report, "--row", "user_id=u777")
            for kind in "json", "csv", "parquet", "xlsx":
                download = ["download", *report, "--format", kind, "-o", str(folder.path / f"report.{kind}")]
                yield f"First download as {kind}", users, folder.time("--json", *download)
            top = f"metric_code=gross&dimension_key=user_id&date={DAY}"
            for work, address in {
                "HTTP: 100 of its rows": f"/api/reports/by_user/{DAY}?offset=5000&limit=100",
                "HTTP: the live top 10 users": f"/api/stats/aggregate?{top}",
                "Console: its page": f"/console/reports/by_user/{DAY}",
            }.items():
                first, again = visit_twice(folder, address)
                yield from [(work, users, first), (f"{work}, again", users, again)]

    def batches(self) -> Measured:
        count = self.events // 100
        with self.folder() as folder:
            with closing(Server(folder)) as server:
                seconds = send_one_by_one(server, count)
            yield "HTTP: batches of one event", count, Timing(seconds, server.peak_bytes)
            yield "Close their day", count, folder.time("close", "sales", "--date", DAY)
            require_equal(folder.ask("show", "sales", "--date", DAY)["totals"][0]["gross"], count)

    def tenants(self) -> Measured:
        count = self.events // 100
        with self.folder() as folder:
            for first in range(0, count, TENANTS_IN_A_FILE):
                numbers = range(first, min(count, first + TENANTS_IN_A_FILE))
                folder.apply(tenants_in_shanghai(f"shop{number}" for number in numbers))
            folder.time("tick")
            yield "An idle tick, with tenants", count, folder.time("tick")


def require_equal(found: str, expected: str | int) -> None:
    if Decimal(found) != Decimal(expected):
        sys.exit(f"the total is {found}, and should be {expected}")


def visit_twice(folder: Folder, address: str) -> list[Timing]:
    """The memory is that of a new server."""
    seconds = []
    with closing(Server(folder)) as server:
        form = {"Content-Type": "application/x-www-form-urlencoded"}
        server.connection.request("POST", "/console/sign-in", f"key={server.key}", form)
        with server.connection.getresponse() as signed_in:
            server.headers["Cookie"] = signed_in.headers["Set-Cookie"].split(";")[0]
        for _ in range(2):
            start = time.perf_counter()
            server.request(address)
            seconds.append(time.perf_counter() - start)
    return [Timing(each, server.peak_bytes) for each in seconds]


def send_one_by_one(server: Server, count: int) -> float:
    connections, start = [server.connect() for _ in range(CONNECTIONS)], time.perf_counter()
    for first in range(0, count, CONNECTIONS):
        busy = connections[: count - first]
        for number, connection in enumerate(busy, first):
            event = {"type": "payment", "id": f"p{number}", "time": f"{DAY}T12:00:00", "amount": 1}
            connection.request("POST", "/api/events", json.dumps(event).encode(), server.headers)
        for connection in busy:
            answer_of(connection)
    return time.perf_counter() - start


def rows(workload: Callable[[Trial], Measured], options: argparse.Namespace) -> Iterator[list[str]]:
    results: dict[str, dict[int, list[Timing]]] = defaultdict(lambda: defaultdict(list))
    for events in [options.events // GROWTH, options.events] * options.rounds:
        for work, size, timing in workload(Trial(options, events)):
            results[work][size].append(timing)
    for work, by_size in results.items():
        (_, small), (size, large) = by_size.items()
        growth = median_seconds(large) / median_seconds(small)
        yield [work, f"{size:,}", describe(large), describe(small), f"{growth:.1f}x"]


def main() -> None:
    imports = [Trial.files, Trial.uploads, Trial.repeats]
    every = [*imports, Trial.periods, Trial.groups, Trial.batches, Trial.tenants]
    workloads = {workload.__name__: workload for workload in every}
    parser = parser_for("wide", __doc__)
    parser.add_argument("--events", type=int, default=10_000_000, help="default: %(default)s")
    parser.add_argument("--rounds", type=int, default=3, help="default: %(default)s")
    parser.add_argument("--workloads", nargs="+", choices=workloads, default=workloads, help="default: all")
    options = parser.parse_args()
    measured = (row for name in options.workloads for row in rows(workloads[name], options))
    print_table(["work", "size", "at that size", "at a tenth", "growth"], measured)


if __name__ == "__main__":
    main()
