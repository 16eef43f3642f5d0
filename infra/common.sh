# shellcheck shell=bash disable=SC2154
# What the scripts share. They set `stack`.

export AWS_PAGER=""

fail() {
    echo "error: $*" >&2
    exit 1
}

require_aws() {
    type -P aws >/dev/null || fail "the AWS CLI is missing: pip install awscli"
}

# The CLI does not honour this variable for every service, and would call the real AWS instead.
aws() {
    command aws ${AWS_ENDPOINT_URL:+--endpoint-url "$AWS_ENDPOINT_URL"} "$@"
}

output() {
    aws cloudformation describe-stacks --stack-name "$stack" --output text \
        --query "Stacks[0].Outputs[?OutputKey=='$1'].OutputValue"
}
