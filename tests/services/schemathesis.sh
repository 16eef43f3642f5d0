# shellcheck shell=bash disable=SC2154
# Checks the API against its OpenAPI document.

python_tools api
export DAYBOOK_SCHEMATHESIS=$tools/schemathesis
