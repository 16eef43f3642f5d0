# shellcheck shell=bash disable=SC2154
# Stands in for AWS, and enforces IAM policies.

python_tools aws
use_programs aws cfn-lint
port=$(free_port)
use_emulator "$port"
start ministack env AUTH=true BIND_HOST=127.0.0.1 GATEWAY_PORT="$port" MINISTACK_HOST=127.0.0.1 \
    SFTP_ENABLED=0 IOT_MTLS_ENABLED=0 LAMBDA_EXECUTOR=local TMPDIR="$scratch" "$tools/ministack"
wait_for ministack curl --fail "$AWS_ENDPOINT_URL/_ministack/health"
