"""One day of a shop's sales. The same arguments always give the same file."""

import sys
from importlib import import_module
from pathlib import Path

# 2026-06-11 starts then in Shanghai.
START = "2026-06-10 16:00:00"

# Each value is drawn from a hash of the row's number. Squaring a uniform draw skews it.
MACROS = """
SET enable_progress_bar = false;
CREATE MACRO bits(n, salt) AS hash(hash(n * 16 + salt) // 3);
CREATE MACRO uniform(n, salt) AS (bits(n, salt) >> 11) / 9007199254740992;
CREATE MACRO skewed(n, salt, size) AS floor(size * uniform(n, salt) ** 2)::INTEGER;
CREATE MACRO money(cents) AS cents::DECIMAL(12, 0) * 0.01;
"""


def write(path: Path, events: int, first: int, tenants: int) -> None:
    """Writes events numbered from `first`, in order of time, dealt out to `tenants` if any."""
    tenant = f", format('shop{{:04d}}', n % {tenants}) AS tenant" if tenants else ""
    unfinished = path.with_suffix(".unfinished")
    with import_module("duckdb").connect() as database:
        database.execute(MACROS)
        database.execute(f"""
            COPY (
                SELECT
                    format('ev_{{:016x}}', hash(n)) AS id,
                    if(uniform(n, 1) < 0.05, 'refund', 'payment') AS type,
                    strftime(
                        TIMESTAMP '{START}' + to_milliseconds((n - {first}) * 86400000 // {events}),
                        '%Y-%m-%dT%H:%M:%S.%gZ'
                    ) AS time,
                    money(100 + skewed(n, 2, 99900)) AS amount,
                    money((100 + skewed(n, 2, 99900)) * 6 // 1000) AS fee,
                    ['web', 'app', 'store', 'partner', 'phone'][1 + skewed(n, 3, 5)] AS channel,
                    format('reg-{{:02d}}', skewed(n, 4, 30)) AS region,
                    format('sku-{{:04d}}', skewed(n, 5, 5000)) AS sku,
                    format('u{{}}', skewed(n, 6, 1000000)) AS user_id
                    {tenant}
                FROM range({first}, {first + events}) AS numbers(n)
            ) TO '{unfinished}' (FORMAT csv)
        """)
    unfinished.rename(path)


if __name__ == "__main__":
    write(Path(sys.argv[1]), *map(int, sys.argv[2:]))
