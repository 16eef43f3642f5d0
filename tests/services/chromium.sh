# shellcheck shell=bash
# Headless Chromium, which the console's tests drive through WebDriver.

command -v chromedriver >/dev/null || debian_packages chromium chromium-driver fonts-liberation
port=$(free_port)
start chromedriver chromedriver --port="$port"
export DAYBOOK_TEST_WEBDRIVER=http://127.0.0.1:$port
export DAYBOOK_TEST_CHROMIUM_FLAGS="--headless --disable-gpu --disable-quic --no-first-run --disable-sync \
    --disable-background-networking --disable-component-update --disable-dev-shm-usage"
# Chromium will not start as root otherwise.
[[ $(id -u) != 0 ]] || DAYBOOK_TEST_CHROMIUM_FLAGS+=" --no-sandbox"
wait_for chromedriver curl --fail "$DAYBOOK_TEST_WEBDRIVER/status"
