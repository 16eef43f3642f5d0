# shellcheck shell=bash disable=SC2154
# Recomputes a report without Daybook, by the query in docs/reports.md.

python_tools duckdb
export DAYBOOK_TEST_DUCKDB_PYTHON=$tools/python
