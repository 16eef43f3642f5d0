"""A shop's sales, in many shapes: `workload.py FILE RECIPE`. One recipe always gives one file."""

import json
import sys
from importlib import import_module
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile

from measuring import Sales

# 2026-06-12 starts then in Shanghai.
END = "2026-06-11 16:00:00"
PHRASES = (
    "客户要求周末送货,请提前电话联系,包装完好无损,发票抬头为公司,门口快递柜即可,赠品一并寄出,已核对收货地址"
)

# Each value is drawn from a hash of the row's number. Squaring a uniform draw skews it.
MACROS = f"""
SET enable_progress_bar = false;
CREATE MACRO bits(n, salt) AS hash(hash(n * 16 + salt) // 3);
CREATE MACRO uniform(n, salt) AS (bits(n, salt) >> 11) / 9007199254740992;
CREATE MACRO skewed(n, salt, size) AS floor(size * uniform(n, salt) ** 2)::INTEGER;
CREATE MACRO money(cents) AS cents::DECIMAL(12, 0) * 0.01;
CREATE MACRO phrase(n, salt) AS {PHRASES.split(",")}[1 + skewed(n, salt, 7)];
"""
COPY_OPTIONS = {
    "csv": "FORMAT csv",
    "csv.gz": "FORMAT csv, COMPRESSION gzip",
    "jsonl": "FORMAT json",
    "json": "FORMAT json, ARRAY true",
    # Row groups as Arrow writes them.
    "parquet": "FORMAT parquet, ROW_GROUP_SIZE 1048576",
}


def columns(sales: Sales) -> dict[str, str]:
    """How each is worked out from the row's number, `n`."""
    span = sales.days * 86_400_000
    in_order = f"(n - {sales.first}) * {span} // {sales.events}"
    offset = f"(bits(n, 7) % {span})::BIGINT" if sales.shuffled else in_order
    time = f"TIMESTAMP '{END}' + to_milliseconds({offset} - {span})"
    cents = "(100 + skewed(n, 2, 99900))"
    made = {
        "id": "format('ev_{:016x}', hash(n))",
        "type": "if(uniform(n, 1) < 0.05, 'refund', 'payment')",
        "time": f"strftime({time}, '%Y-%m-%dT%H:%M:%S.%gZ')",
        "amount": f"money({cents})",
        "fee": f"money({cents} * 6 // 1000 + (n % 100 < {sales.corrected_percent})::INTEGER)",
        "channel": "['web', 'app', 'store', 'partner', 'phone'][1 + skewed(n, 3, 5)]",
        "region": "format('reg-{:02d}', skewed(n, 4, 30))",
        "sku": "format('sku-{:04d}', skewed(n, 5, 5000))",
        "user_id": f"format('u{{}}', skewed(n, 6, {sales.users}))",
    }
    if not sales.has_ids:
        del made["id"]
    if sales.tenants:
        made["tenant"] = f"format('shop{{:04d}}', n % {sales.tenants})"
    if sales.has_notes:
        phrases = ", ".join(f"phrase(n, {salt})" for salt in range(16, 36))
        made["note"] = f"concat_ws('\N{FULLWIDTH COMMA}', n, {phrases})"
    kinds = ["skewed(n, {0}, 1000)", "money(skewed(n, {0}, 99999))", "'v' || skewed(n, {0}, 40)"]
    kinds += ["if(uniform(n, {0}) < 0.9, NULL, 'x' || n)"]
    return made | {
        f"extra{place}": kinds[place % 4].format(64 + place) for place in range(sales.extra_columns)
    }


def write_workbook(path: Path, rows: Any) -> None:
    def cell(value: object) -> str:
        return (
            f'<c t="inlineStr"><is><t>{value}</t></is></c>'
            if isinstance(value, str)
            else f"<c><v>{value}</v></c>"
        )

    def link(kind: str, target: str) -> str:
        return (
            f'<Relationships><Relationship Id="r1" Type="{links}/{kind}" Target="{target}"/></Relationships>'
        )

    links = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
    sheets = '<sheets><sheet name="Sales" sheetId="1" r:id="r1"/></sheets>'
    with ZipFile(path, "w", ZIP_DEFLATED, compresslevel=1) as book:
        book.writestr("_rels/.rels", link("officeDocument", "xl/workbook.xml"))
        book.writestr("xl/workbook.xml", f'<workbook xmlns:r="{links}">{sheets}</workbook>')
        book.writestr("xl/_rels/workbook.xml.rels", link("worksheet", "worksheets/sheet1.xml"))
        with book.open("xl/worksheets/sheet1.xml", "w") as sheet:
            sheet.write(b"<worksheet><sheetData>")
            for row in [rows.columns, *rows.fetchall()]:
                sheet.write(f"<row>{''.join(map(cell, row))}</row>".encode())
            sheet.write(b"</sheetData></worksheet>")


def write(path: Path, sales: Sales) -> None:
    """Also writes what the payments add up to, beside the file."""
    selected = ", ".join(f"{value} AS {name}" for name, value in columns(sales).items())
    rows = f"SELECT {selected} FROM range({sales.first}, {sales.first + sales.events}) AS numbers(n)"
    unfinished = path.with_suffix(".unfinished")
    with import_module("duckdb").connect() as database:
        database.execute(MACROS)
        if sales.format == "xlsx":
            write_workbook(unfinished, database.sql(rows))
        else:
            database.execute(f"COPY ({rows}) TO '{unfinished}' ({COPY_OPTIONS[sales.format]})")
        [(gross,)] = database.sql(f"SELECT sum(amount) FROM ({rows}) WHERE type = 'payment'").fetchall()
    path.with_suffix(".gross").write_text(str(gross))
    unfinished.rename(path)


if __name__ == "__main__":
    write(Path(sys.argv[1]), Sales(**json.loads(sys.argv[2])))
