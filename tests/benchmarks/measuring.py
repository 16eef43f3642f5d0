"""What the benchmarks share: generated files, timed processes, a folder to work on, and tables."""

import argparse
import hashlib
import http.client
import json
import os
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

HERE = Path(__file__).parent
DAY = "2026-06-11"
RSS_UNIT_BYTES = 1 if sys.platform == "darwin" else 1024


@dataclass
class Timing:
    seconds: float
    peak_bytes: int
    answer: str = ""


def median_seconds(timings: Sequence[Timing]) -> float:
    return statistics.median(timing.seconds for timing in timings)


def describe(timings: Sequence[Timing]) -> str:
    return f"{median_seconds(timings):.3f} s, {max(timing.peak_bytes for timing in timings) / 1e6:,.0f} MB"


def peak_bytes(process: "subprocess.Popen[Any]") -> int:
    """Waits for the process, which must succeed."""
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"failed: {process.args!r}")
    return usage.ru_maxrss * RSS_UNIT_BYTES


def timed(*command: str | Path, keep_output: bool = True) -> tuple[Timing, bytes]:
    """Runs a whole process. Large output is not kept, as this process's peak would count for the next."""
    os.sync()
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE if keep_output else subprocess.DEVNULL) as process:
        output = process.stdout.read() if process.stdout else b""
        peak = peak_bytes(process)
    return Timing(time.perf_counter() - start, peak), output


@dataclass(frozen=True)
class Sales:
    """A recipe for a file of events, which are numbered from `first` and end with `DAY`."""

    events: int
    first: int = 0
    days: int = 1
    users: int = 1_000_000
    tenants: int = 0
    shuffled: bool = False
    has_ids: bool = True
    has_notes: bool = False
    extra_columns: int = 0
    corrected_percent: int = 0
    format: str = "csv"

    def file(self, cache: Path) -> Path:
        """It is made in another process, whose memory would otherwise count for all that follow."""
        recipe = json.dumps(asdict(self))
        name = hashlib.sha256((HERE / "workload.py").read_bytes() + recipe.encode()).hexdigest()[:12]
        path = cache / f"sales-{name}.{self.format}"
        if not path.exists():
            timed(sys.executable, "-B", HERE / "workload.py", path, recipe)
        return path

    def warm_file(self, cache: Path) -> Path:
        """Reads it first, so that nobody waits for the disk on its account."""
        timed("cat", self.file(cache), keep_output=False)
        return self.file(cache)

    def gross(self, cache: Path) -> str:
        return self.file(cache).with_suffix(".gross").read_text()


def tenants_in_shanghai(names: Iterable[str]) -> str:
    entries = (f'[tenants.{name}]\ntimezone = "Asia/Shanghai"\n' for name in names)
    return "\n".join([(HERE / "daybook.toml").read_text(), *entries])


class Folder:
    """An empty store with these definitions, which `close` deletes."""

    def __init__(self, options: argparse.Namespace, definitions: str) -> None:
        self.path: Path = options.cache / "stores" / "daybook"
        self.command: list[str | Path] = [options.daybook, "--data", self.path]
        shutil.rmtree(self.path, ignore_errors=True)
        self.path.mkdir(parents=True)
        self.apply(definitions)

    def apply(self, definitions: str) -> None:
        (self.path / "daybook.toml").write_text(definitions)
        self.time("apply", self.path / "daybook.toml")

    def time(self, *arguments: str | Path) -> Timing:
        return timed(*self.command, *arguments, keep_output=False)[0]

    def ask(self, *arguments: str | Path) -> Any:
        return json.loads(subprocess.check_output([*self.command, "--json", *arguments]))

    def close(self) -> None:
        shutil.rmtree(self.path)


class Server:
    """`daybook serve` on a folder, with an admin's key."""

    def __init__(self, folder: Folder) -> None:
        create = [*folder.command, "key", "create", "--role", "admin"]
        self.key = subprocess.check_output(create, text=True, stderr=subprocess.DEVNULL).strip()
        self.headers = {"Authorization": f"Bearer {self.key}"}
        serve = ["serve", "--listen", "127.0.0.1:0", "--requests-per-minute", "100000000"]
        self.process = subprocess.Popen([*folder.command, *serve], stdout=subprocess.PIPE, text=True)
        assert self.process.stdout
        self.url = self.process.stdout.readline().split()[-1]
        self.connection = self.connect()

    def connect(self) -> http.client.HTTPConnection:
        return http.client.HTTPConnection(self.url.removeprefix("http://"))

    def request(self, address: str, body: str | None = None) -> bytes:
        self.connection.request("POST" if body else "GET", address, body, self.headers)
        return answer_of(self.connection)

    def close(self) -> None:
        self.process.terminate()
        self.peak_bytes = peak_bytes(self.process)


def answer_of(connection: http.client.HTTPConnection) -> bytes:
    response = connection.getresponse()
    answer = response.read()
    if response.status >= 300:
        sys.exit(f"a request got {response.status}: {answer[:500]!r}")
    return answer


def parser_for(part: str, description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog=f"tests/benchmarks/run {part}", description=description)
    parser.add_argument("--cache", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--daybook", type=Path, required=True, help=argparse.SUPPRESS)
    return parser


def print_table(headings: list[str], rows: Iterable[list[str]]) -> None:
    print(f"| {' | '.join(headings)} |\n{'|---' * len(headings)}|")
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)
