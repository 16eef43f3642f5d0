"""Times live statistics: increments beside PostgreSQL, batches of events, and queries during writes.

It needs wrk, and PostgreSQL's server and pgbench. Every write is synced, and every total is checked.
"""

import argparse
import json
import os
import random
import re
import shutil
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from measuring import HERE, Folder, Server, parser_for, print_table

POSTGRES_CLIENTS = [1, 2, 4, 8, 16, 64]
CONNECTIONS = 128
EVENTS_TODAY = 1_000_000
HISTORY_DAYS = 365
PLATFORM_SHARE = 20
# It is about noon there, so that today does not end during a measurement.
ZONE_HOURS = 12 - datetime.now(UTC).hour
DEFINITIONS = f"""
[tenants.acme]
timezone = "Etc/GMT{-ZONE_HOURS:+}"
[metrics]
orders_taken = {{ type = "count" }}
income = {{ type = "amount" }}
payments = {{ event = "payment", aggregate = "count" }}
gross = {{ event = "payment", aggregate = "sum", field = "amount" }}
[dimensions]
role = {{}}
user_id = {{}}
"""
COUNTERS = """CREATE TABLE counters (tenant text, day date, metric text, role text, user_id int, value numeric,
    PRIMARY KEY (tenant, day, metric, role, user_id))"""


def output(*command: object, **options: Any) -> str:
    return str(subprocess.check_output(list(map(str, command)), text=True, **options))


class Service:
    """A server on an empty folder."""

    def __init__(self, options: argparse.Namespace) -> None:
        self.options, self.folder = options, Folder(options, DEFINITIONS)
        self.server = Server(self.folder)

    def restart(self) -> None:
        self.server.close()
        self.server = Server(self.folder)

    def close(self) -> None:
        self.server.close()
        self.folder.close()

    def call(self, route: str, body: str | None = None, **query: str | int) -> Any:
        return json.loads(self.server.request(f"/api/stats/{route}/?{urlencode(query)}", body))

    def total(self, metric: str, **dimensions: str) -> Decimal:
        answer = self.call("aggregate", metric_code=metric, dimension_filter=json.dumps(dimensions))
        return Decimal(answer["items"][0]["total"])

    def load(self, kind: str, seconds: int, connections: int, pause_ms: int = 0) -> "subprocess.Popen[str]":
        limits = ["-t1", f"-c{connections}", f"-d{seconds}s", "--timeout=30s"]
        script = ["-s", HERE / "live.lua", "-H", f"Authorization: Bearer {self.server.key}"]
        command = ["wrk", *limits, *script, self.server.url, kind, self.options.users, pause_ms]
        return subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, text=True)

    def seconds_until_posted(self) -> float:
        """It looks into the folder, since a query would post the journal itself."""
        start = time.perf_counter()
        with closing(sqlite3.connect(self.folder.path / "daybook.sqlite")) as table:
            while table.execute("SELECT 1 FROM items WHERE partition GLOB 't/*/journal/*'").fetchone():
                time.sleep(0.05)
        return time.perf_counter() - start


def finished(load: "subprocess.Popen[str]") -> tuple[int, float]:
    """How many requests were answered, and in how many seconds."""
    requests, seconds, errors = load.communicate()[0].splitlines()[-1].split()
    if int(errors):
        sys.exit(f"{errors} requests failed")
    return int(requests), float(seconds)


def check(what: str, counted: Decimal, answered: int) -> None:
    """wrk does not wait for the last request of each connection."""
    if not answered <= counted <= answered + CONNECTIONS:
        sys.exit(f"{answered} {what} were acknowledged, and {counted} counted")


@contextmanager
def postgres() -> Iterator[list[str]]:
    """A new cluster with the default, fully synced settings. It gives the arguments to connect with."""
    programs = Path(shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"))).parent
    with tempfile.TemporaryDirectory() as folder:
        # PostgreSQL will not run as root.
        owner: dict[str, Any] = {"cwd": folder, "user": "nobody" if os.geteuid() == 0 else None}
        if owner["user"]:
            shutil.chown(folder, owner["user"])
        output(
            programs / "initdb",
            "--no-sync",
            "--auth=trust",
            "--username=bench",
            "--no-locale",
            "data",
            **owner,
        )
        control = [programs / "pg_ctl", "-D", "data", "-l", "log", "-o", f"-h '' -k {folder}"]
        output(*control, "start", **owner)
        try:
            yield ["-h", folder, "-U", "bench", "postgres"]
        finally:
            output(*control, "stop", **owner)


def postgres_rate(options: argparse.Namespace) -> tuple[float, int]:
    """The most orders a second, and the number of clients that gave it."""
    rates = []
    with postgres() as database:
        output("psql", "-qc", COUNTERS, *database)
        for clients in POSTGRES_CLIENTS:
            script = ["-n", "-M", "prepared", "-f", HERE / "live.sql", "-D", f"users={options.users}"]
            printed = output("pgbench", *script, "-c", clients, "-T", max(options.seconds // 6, 3), *database)
            rates.append((float(re.findall(r"tps = ([\d.]+)", printed)[0]), clients))
            print(f"PostgreSQL, {clients} clients: {rates[-1][0]:,.0f} a second", file=sys.stderr)
    return max(rates)


def increments(options: argparse.Namespace) -> Iterator[tuple[str, str]]:
    peer, clients = postgres_rate(options)
    yield f"PostgreSQL: five upserts in one statement, {clients} clients", f"{peer:,.0f} a second"
    for kind, work in (
        ("orders", "requests of five increments"),
        ("keyed_orders", "each with an Idempotency-Key"),
    ):
        with closing(Service(options)) as service:
            requests, seconds = finished(service.load(kind, options.seconds, CONNECTIONS))
            behind = service.seconds_until_posted()
            check("orders", service.total("income", role="platform") / PLATFORM_SHARE, requests)
        rate = requests / seconds
        yield work, f"{rate:,.0f} a second ({rate / peer:.1f}x), all posted {behind:.1f} s later"


def batches(options: argparse.Namespace) -> Iterator[tuple[str, str]]:
    with closing(Service(options)) as service:
        requests, seconds = finished(service.load("events", 2 * options.seconds, 8))
        behind = service.seconds_until_posted()
        check("batches", service.total("payments") / 1000, requests)
    work = f"batches of 1,000 events with random ids, for {seconds:.0f} s"
    yield work, f"{1000 * requests / seconds:,.0f} events a second, all posted {behind:.1f} s later"


def fill(service: Service, options: argparse.Namespace) -> None:
    """Imports a year of history, then sends today's increments."""
    chance, history = random.Random(1), service.folder.path / "history.csv"

    def values() -> dict[str, str]:
        return {"role": "agent", "user_id": f"a{chance.randint(1, options.users)}"}

    today = (datetime.now(UTC) + timedelta(hours=ZONE_HOURS)).date()
    with history.open("w") as file:
        file.write("type,id,time,role,user_id,delta\n")
        for day in (today - timedelta(days=lag + 1) for lag in range(HISTORY_DAYS)):
            rows = range(options.events_a_day)
            file.writelines(f"income,{day}-{row},{day},agent,{values()['user_id']},75.00\n" for row in rows)
    service.folder.ask("import", history)
    for _ in range(EVENTS_TODAY // 1000):
        batch = [
            {"metric_code": "income", "dimension_values": values(), "delta": "75.00"} for _ in range(1000)
        ]
        service.call("increment/multi", json.dumps({"increments": batch}))
    service.seconds_until_posted()
    check("increments", service.total("income") / 75, EVENTS_TODAY)


def queries(options: argparse.Namespace) -> Iterator[tuple[str, str]]:
    chance = random.Random(2)

    def ask(question: str) -> float:
        start, period = time.perf_counter(), "daily" if question.startswith("today") else "lifetime"
        if question.endswith("top 10"):
            asked = {"dimension_key": "user_id", "dimension_filter": '{"role": "agent"}'}
            service.call("aggregate", None, metric_code="income", period_type=period, **asked)
        else:
            user = json.dumps({"user_id": f"a{chance.randint(1, options.users)}"})
            service.call("query", metric_code="income", period_type=period, dimension_filter=user)
        return 1000 * (time.perf_counter() - start)

    with closing(Service(options)) as service:
        fill(service, options)
        yield "the first lifetime figure ever", f"{ask('lifetime'):.0f} ms"
        service.restart()
        yield "the first lifetime figure of a new process", f"{ask('lifetime'):.0f} ms"
        load = service.load("orders", options.seconds, options.writers, pause_ms=10)
        questions = ["today, one user", "today, top 10", "lifetime, one user", "lifetime, top 10"]
        times: dict[str, list[float]] = {question: [] for question in questions}
        while load.poll() is None:
            for question in questions:
                times[question].append(ask(question))
        requests, seconds = finished(load)
    for question, taken in times.items():
        p50, p99 = (statistics.quantiles(taken, n=100)[place] for place in (49, 98))
        work = f"{question}, during {5 * requests / seconds:,.0f} increments a second"
        yield work, f"p50 {p50:.1f} ms, p99 {p99:.1f} ms, of {len(taken)}"


def main() -> None:
    workloads = {"increments": increments, "batches": batches, "queries": queries}
    parser = parser_for("live", __doc__)
    parser.add_argument("--workloads", nargs="+", choices=workloads, default=workloads, help="default: all")
    for option, default in (
        ("--seconds", 30),
        ("--users", 10_000),
        ("--events-a-day", 20_000),
        ("--writers", 16),
    ):
        parser.add_argument(option, type=int, default=default, help="default: %(default)s")
    options = parser.parse_args()
    for program in "wrk", "pgbench":
        if not shutil.which(program):
            sys.exit(f"{program} is missing; on Debian: apt-get install wrk postgresql")
    print_table(
        ["work", "result"], (list(row) for name in options.workloads for row in workloads[name](options))
    )


if __name__ == "__main__":
    main()
