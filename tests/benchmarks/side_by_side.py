"""Times Daybook beside its peers on the same generated sales, and checks that the answers agree."""

import argparse
import hashlib
import json
import os
import shutil
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from decimal import Decimal
from pathlib import Path

from measuring import (
    DAY,
    HERE,
    Folder,
    Sales,
    Timing,
    describe,
    median_seconds,
    parser_for,
    print_table,
    tenants_in_shanghai,
    timed,
)

PEERS = ["DuckDB", "Polars", "chDB"]
LATE_EVENTS = 100
EVENTS_PER_TENANT = 10_000


def digest(lines: Iterable[list[str]]) -> str:
    """Of lines of tenant, channel, region and figures, whatever their order and closing zeros."""
    texts = (repr([*line[:3], *(Decimal(figure).normalize() for figure in line[3:])]) for line in lines)
    return hashlib.sha256("".join(sorted(texts)).encode()).hexdigest()


class Peer:
    def __init__(self, name: str, store: Path) -> None:
        self.command: list[str | Path] = [sys.executable, "-B", HERE / "peers.py", name]
        self.store = store
        self.close()

    def step(self, step: str, *file: Path) -> Timing:
        process, output = timed(*self.command, step, self.store, *file)
        result = json.loads(output)
        return Timing(result["seconds"], process.peak_bytes, digest(result["answer"]))

    def load(self, file: Path) -> Timing:
        return self.step("load", file)

    def append(self, file: Path) -> None:
        self.step("append", file)

    def compute(self, report: str) -> Timing:
        return self.step(report)

    def close(self) -> None:
        shutil.rmtree(self.store, ignore_errors=True)


class Daybook(Folder):
    def __init__(self, options: argparse.Namespace, tenants: int) -> None:
        self.tenants = [f"shop{number:04}" for number in range(tenants)]
        super().__init__(options, tenants_in_shanghai(self.tenants or ["acme"]))

    def load(self, file: Path) -> Timing:
        whose = ["--tenant-column", "tenant"] if self.tenants else []
        return replace(self.time("--json", "import", file, *whose), answer=digest([]))

    def append(self, file: Path) -> None:
        self.load(file)

    def compute(self, report: str) -> Timing:
        return replace(self.time("close", report, "--date", DAY), answer=digest(self.lines(report)))

    def lines(self, report: str) -> Iterator[list[str]]:
        for tenant in self.tenants or [""]:
            document = self.ask("show", report, "--date", DAY, "--tenant", tenant or "acme")
            yield from ([tenant, *row.values()] for row in document["rows"])
            yield from ([tenant, "", "", *total.values()] for total in document["totals"])


def one_round(name: str, workload: str, options: argparse.Namespace) -> Iterator[tuple[str, Timing]]:
    """Every round starts from an empty store, so that nothing is computed beforehand."""
    tenants = max(1, options.events // EVENTS_PER_TENANT) if workload == "tenants" else 0
    store = options.cache / "stores" / workload
    contender: Daybook | Peer = Daybook(options, tenants) if name == "Daybook" else Peer(name, store)
    with closing(contender):
        loading = contender.load(Sales(options.events, tenants=tenants).warm_file(options.cache))
        if tenants:
            yield f"Import for {tenants} tenants", loading
            yield f"Close {tenants} tenants", contender.compute("sales")
            return
        yield "Import, duplicates removed", loading
        yield "Close, with distinct buyers", contender.compute("sales")
        yield "Close, sums and counts only", contender.compute("sums")
        contender.append(Sales(LATE_EVENTS, first=options.events).file(options.cache))
        yield f"Revise after {LATE_EVENTS} late events", contender.compute("sales")


def row(work: str, timings: dict[str, list[Timing]]) -> list[str]:
    peers = [median_seconds(each) for name, each in timings.items() if name in PEERS]
    own = timings.get("Daybook")
    return [
        work,
        *map(describe, timings.values()),
        f"{min(peers) / median_seconds(own):.1f}x" if peers and own else "",
    ]


def main() -> None:
    parser = parser_for("peers", __doc__)
    parser.add_argument("--events", type=int, default=10_000_000, help="default: %(default)s")
    parser.add_argument("--rounds", type=int, default=3, help="default: %(default)s")
    for option, choices in (("--workloads", ["day", "tenants"]), ("--only", ["Daybook", *PEERS])):
        parser.add_argument(option, nargs="+", choices=choices, default=choices, help="default: all")
    options = parser.parse_args()

    results: dict[str, dict[str, list[Timing]]] = defaultdict(lambda: defaultdict(list))
    for workload in options.workloads:
        # Contenders take turns, so that a slow spell of the machine falls on all of them.
        for name in options.only * options.rounds:
            for work, timing in one_round(name, workload, options):
                print(f"{name}: {work}: {timing.seconds:.3f} s", file=sys.stderr)
                results[work][name].append(timing)
                answers = {
                    (other, each.answer) for other, timings in results[work].items() for each in timings
                }
                if len({answer for _, answer in answers}) > 1:
                    sys.exit(f"the answers differ for `{work}`: {sorted(answers)}")
    print_table(["work", *options.only, "best peer / Daybook"], (row(*result) for result in results.items()))
    print(
        f"\n{options.events:,} events on {os.cpu_count()} cores; the median time and the peak memory "
        f"of {options.rounds} rounds. All answers agree."
    )


if __name__ == "__main__":
    main()
