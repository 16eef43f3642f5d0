"""Times Daybook beside its peers on the same generated sales, and checks that the answers agree."""

import argparse
import hashlib
import json
import os
import shutil
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

HERE = Path(__file__).parent
PEERS = ["DuckDB", "Polars", "chDB"]
DAY = "2026-06-11"
LATE_EVENTS = 100
EVENTS_PER_TENANT = 10_000


@dataclass
class Timing:
    seconds: float
    peak_bytes: int
    answer: str = ""


def timed(*command: str | Path) -> tuple[Timing, bytes]:
    """Runs a whole process, and gives its output too."""
    os.sync()
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        assert process.stdout
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    if status:
        sys.exit(f"failed: {' '.join(map(str, command))}")
    return Timing(seconds, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)), output


def digest(lines: Iterable[list[str]]) -> str:
    """Of lines of tenant, channel, region and figures, whatever their order and closing zeros."""
    texts = (repr([*line[:3], *(Decimal(figure).normalize() for figure in line[3:])]) for line in lines)
    return hashlib.sha256("".join(sorted(texts)).encode()).hexdigest()


class Peer:
    def __init__(self, name: str, store: Path) -> None:
        self.command: list[str | Path] = [sys.executable, "-B", HERE / "peers.py", name]
        self.store = store

    def step(self, step: str, *file: Path) -> Timing:
        process, output = timed(*self.command, step, self.store, *file)
        result = json.loads(output)
        return Timing(result["seconds"], process.peak_bytes, digest(result["answer"]))

    def load(self, file: Path) -> Timing:
        return self.step("load", file)

    def append(self, file: Path) -> None:
        self.step("append", file)

    def close(self, report: str) -> Timing:
        return self.step(report)


class Daybook:
    def __init__(self, binary: Path, store: Path, tenants: int) -> None:
        self.command: list[str | Path] = [binary, "--data", store, "--json"]
        self.tenants = [f"shop{number:04}" for number in range(tenants)]
        entries = (f'[tenants.{name}]\ntimezone = "Asia/Shanghai"\n' for name in self.tenants or ["acme"])
        store.mkdir(parents=True)
        (store / "daybook.toml").write_text("\n".join([(HERE / "daybook.toml").read_text(), *entries]))
        timed(*self.command, "apply", store / "daybook.toml")

    def load(self, file: Path) -> Timing:
        timing, _ = timed(
            *self.command, "import", file, *(["--tenant-column", "tenant"] if self.tenants else [])
        )
        return Timing(timing.seconds, timing.peak_bytes, digest([]))

    def append(self, file: Path) -> None:
        self.load(file)

    def close(self, report: str) -> Timing:
        timing, _ = timed(*self.command, "close", report, "--date", DAY)
        return Timing(timing.seconds, timing.peak_bytes, digest(self.lines(report)))

    def lines(self, report: str) -> Iterator[list[str]]:
        for tenant in self.tenants or [""]:
            show = ["show", report, "--date", DAY, "--tenant", tenant or "acme"]
            document = json.loads(subprocess.check_output([*self.command, *show]))
            yield from ([tenant, *row.values()] for row in document["rows"])
            yield from ([tenant, "", "", *total.values()] for total in document["totals"])


def sales(cache: Path, events: int, first: int = 0, tenants: int = 0) -> Path:
    """The file is made in another process, whose memory would otherwise count for all that follow."""
    recipe = hashlib.sha256((HERE / "workload.py").read_bytes()).hexdigest()[:8]
    path = cache / f"sales-{events}-{first}-{tenants}-{recipe}.csv"
    if not path.exists():
        timed(sys.executable, "-B", HERE / "workload.py", path, str(events), str(first), str(tenants))
    return path


def one_round(name: str, workload: str, options: argparse.Namespace) -> Iterator[tuple[str, Timing]]:
    """Every round starts from an empty store, so that nothing is computed beforehand."""
    store = options.cache / "stores" / workload
    shutil.rmtree(store.parent, ignore_errors=True)
    tenants = max(1, options.events // EVENTS_PER_TENANT) if workload == "tenants" else 0
    contender = Daybook(options.daybook, store, tenants) if name == "Daybook" else Peer(name, store)
    loading = contender.load(sales(options.cache, options.events, tenants=tenants))
    if tenants:
        yield f"import for {tenants} tenants", loading
        yield f"close {tenants} tenants", contender.close("sales")
    else:
        yield "import, duplicates removed", loading
        yield "close, with distinct buyers", contender.close("sales")
        yield "close, sums and counts only", contender.close("sums")
        contender.append(sales(options.cache, LATE_EVENTS, first=options.events))
        yield f"revise after {LATE_EVENTS} late events", contender.close("sales")
    shutil.rmtree(store.parent)


def print_table(results: dict[str, dict[str, list[Timing]]], names: list[str]) -> None:
    lines = [["work", *names, "best peer / Daybook"]]
    for work, timings in results.items():
        medians = {name: statistics.median(timing.seconds for timing in timings[name]) for name in names}
        peaks = {name: max(timing.peak_bytes for timing in timings[name]) for name in names}
        peers = [medians[name] for name in names if name in PEERS]
        ratio = f"{min(peers) / medians['Daybook']:.1f}x" if peers and "Daybook" in medians else ""
        lines.append([work, *(f"{medians[name]:.3f} s, {peaks[name] / 1e6:.0f} MB" for name in names), ratio])
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    for line in lines:
        print("|", " | ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)), "|")


def main() -> None:
    parser = argparse.ArgumentParser(prog="tests/benchmarks/run", description=__doc__)
    parser.add_argument("--cache", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--daybook", type=Path, required=True, help=argparse.SUPPRESS)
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
    print_table(results, options.only)
    print(
        f"\n{options.events:,} events on {os.cpu_count()} cores; the median time and the peak memory "
        f"of {options.rounds} rounds. All answers agree."
    )


if __name__ == "__main__":
    main()
