"""One step by one peer: `peers.py PEER STEP STORE [FILE]` prints its time and answer as JSON.

Each peer has the quickest formulation that was found for it, and is told the type of every
column. Starting Python and loading the peer are not timed.
"""

import json
import sys
import time
from collections import defaultdict
from decimal import Decimal
from importlib import import_module
from pathlib import Path
from typing import Any

COLUMNS = {
    "id": "text",
    "type": "label",
    "time": "time",
    "amount": "money",
    "fee": "money",
    "channel": "label",
    "region": "label",
    "sku": "label",
    "user_id": "text",
}


class Peer:
    """`close` gives tables: sums by the dimensions and type, then each tenant's buyers."""

    def __init__(self, store: Path, has_tenants: bool) -> None:
        self.store = store
        self.tenant = ["tenant"] if has_tenants else []
        self.columns = COLUMNS | dict.fromkeys(self.tenant, "label")
        self.identity = [*self.tenant, "type", "id"]
        self.keys = [*self.tenant, "type", "channel", "region"]

    def load(self, file: str) -> None:
        raise NotImplementedError

    def append(self, file: str) -> None:
        raise NotImplementedError

    def close(self, with_buyers: bool) -> list[Any]:
        raise NotImplementedError

    def to_arrow(self, result: Any) -> Any:
        return result

    def queries(self, buyers: str | None) -> list[str]:
        """Grouping by type beats filtered aggregates, and two queries beat grouping sets."""
        keys = ", ".join(self.keys)
        sums = "count(*) AS events, sum(amount) AS amounts, sum(fee) AS fees"
        if not buyers:
            return [f"SELECT {keys}, {sums} FROM sales GROUP BY ALL"]
        total = ", ".join([*self.tenant, f"{buyers} AS buyers"])
        return [
            f"SELECT {keys}, {sums}, {buyers} AS buyers FROM sales GROUP BY ALL",
            f"SELECT {total} FROM sales WHERE type = 'payment' GROUP BY ALL",
        ]


class DuckDB(Peer):
    def __init__(self, store: Path, has_tenants: bool) -> None:
        super().__init__(store, has_tenants)
        settings = {"preserve_insertion_order": False}
        self.database = import_module("duckdb").connect(store / "sales.db", config=settings)
        self.database.execute("SET enable_progress_bar = false")

    def source(self, file: str) -> str:
        types = {"text": "TEXT", "label": "TEXT", "time": "TIMESTAMP", "money": "DECIMAL(18, 2)"}
        columns = {name: types[kind] for name, kind in self.columns.items()}
        return f"read_csv('{file}', header = true, auto_detect = false, columns = {columns})"

    def load(self, file: str) -> None:
        # Deleting repeats afterwards takes a third of the time of DISTINCT ON.
        self.database.execute(f"""
            CREATE TABLE sales AS FROM {self.source(file)};
            DELETE FROM sales WHERE rowid IN (
                SELECT max(rowid) FROM sales GROUP BY {", ".join(self.identity)} HAVING count(*) > 1
            );
            CHECKPOINT
        """)

    def append(self, file: str) -> None:
        self.database.execute(f"INSERT INTO sales FROM {self.source(file)}; CHECKPOINT")

    def close(self, with_buyers: bool) -> list[Any]:
        queries = self.queries("count(DISTINCT user_id)" if with_buyers else None)
        return [self.database.sql(query).to_arrow_table() for query in queries]


class ChDB(Peer):
    def __init__(self, store: Path, has_tenants: bool) -> None:
        super().__init__(store, has_tenants)
        self.session = import_module("chdb.session").Session(str(store))
        self.session.query("CREATE DATABASE IF NOT EXISTS shop")
        self.session.query("USE shop")
        types = {
            "text": "String",
            "label": "LowCardinality(String)",
            "time": "DateTime64(3, 'UTC')",
            "money": "Decimal(18, 2)",
        }
        self.structure = ", ".join(f"{name} {types[kind]}" for name, kind in self.columns.items())

    def load(self, file: str) -> None:
        order = ", ".join(self.keys)
        self.session.query(f"CREATE TABLE sales ({self.structure}) ENGINE MergeTree ORDER BY ({order})")
        self.append(file)

    def append(self, file: str) -> None:
        self.session.query(f"""
            INSERT INTO sales SELECT DISTINCT ON ({", ".join(self.identity)}) *
            FROM file('{file}', CSVWithNames, $${self.structure}$$)
            SETTINGS date_time_input_format = 'best_effort'
        """)

    def close(self, with_buyers: bool) -> list[Any]:
        queries = self.queries("uniqExact(user_id)" if with_buyers else None)
        return [self.session.query(query, "Arrow") for query in queries]

    def to_arrow(self, result: Any) -> Any:
        return import_module("pyarrow").ipc.open_file(result.bytes()).read_all()


class Polars(Peer):
    def load(self, file: str) -> None:
        polars = import_module("polars")
        types = {
            "text": polars.String,
            "label": polars.Categorical,
            "time": polars.Datetime("ms", "UTC"),
            "money": polars.Decimal(18, 2),
        }
        schema = {name: types[kind] for name, kind in self.columns.items()}
        # In memory this takes half the time of a streaming `unique`.
        sales = polars.read_csv(file, schema=schema).filter(polars.struct(self.identity).is_first_distinct())
        sales.write_parquet(self.store / f"{Path(file).stem}.parquet", compression="lz4")

    def append(self, file: str) -> None:
        self.load(file)

    def close(self, with_buyers: bool) -> list[Any]:
        polars = import_module("polars")
        sales = polars.scan_parquet(self.store / "*.parquet")
        sums = {"events": polars.len(), "amounts": polars.sum("amount"), "fees": polars.sum("fee")}
        if not with_buyers:
            return [sales.group_by(self.keys).agg(**sums).collect(engine="streaming")]
        buyers = {"buyers": polars.n_unique("user_id")}
        payments = sales.filter(type="payment")
        totals = payments.group_by(self.tenant).agg(**buyers) if self.tenant else payments.select(**buyers)
        queries = [sales.group_by(self.keys).agg(**sums, **buyers), totals]
        return list(polars.collect_all(queries, engine="in-memory"))

    def to_arrow(self, result: Any) -> Any:
        return result.to_arrow()


PEERS = {"DuckDB": ("duckdb", DuckDB), "Polars": ("polars", Polars), "chDB": ("chdb.session", ChDB)}


def answer(sums: Any, buyers: Any = None) -> list[list[str]]:
    """Tenant, channel, region, orders, gross, refunds, fees, net and any buyers; totals too."""
    lines: dict[tuple[str, ...], dict[str, Decimal]] = defaultdict(lambda: defaultdict(Decimal))
    for row in sums.to_pylist():
        tenant, is_payment = row.get("tenant", ""), row["type"] == "payment"
        place = (tenant, row["channel"], row["region"])
        for line in (lines[place], lines[tenant, "", ""]):
            line["orders"] += row["events"] * is_payment
            line["gross" if is_payment else "refunds"] += row["amounts"]
            line["fees"] += row["fees"]
            line["net"] += (row["amounts"] if is_payment else -row["amounts"]) - row["fees"]
        lines[place]["buyers"] += row.get("buyers", 0) * is_payment
    for row in buyers.to_pylist() if buyers else []:
        lines[row.get("tenant", ""), "", ""]["buyers"] += row["buyers"]
    metrics = ["orders", "gross", "refunds", "fees", "net", *(["buyers"] if buyers else [])]
    return [[*place, *(str(line[metric]) for metric in metrics)] for place, line in lines.items()]


def main(name: str, step: str, store: Path, file: str = "") -> None:
    module, kind = PEERS[name]
    for needed in (module, "pyarrow"):
        import_module(needed)
    store.mkdir(parents=True, exist_ok=True)
    peer, tables = kind(store, has_tenants=store.name == "tenants"), []
    start = time.perf_counter()
    if step in ("load", "append"):
        getattr(peer, step)(file)
    else:
        tables = peer.close(with_buyers=step == "sales")
    seconds = time.perf_counter() - start
    lines = answer(*map(peer.to_arrow, tables)) if tables else []
    json.dump({"seconds": seconds, "answer": lines}, sys.stdout)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], Path(sys.argv[3]), *sys.argv[4:])
