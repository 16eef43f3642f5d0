"""Times each function from its start to its first reply, and weighs its zip.

One server on loopback plays Lambda's runtime API and an empty table, so the reply includes
loading the trusted certificates, and signing and making the first calls to storage.
"""

import io
import json
import statistics
import subprocess
import sys
import threading
import time
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from queue import Queue

import xxhash

FORMAT = 1
ROUNDS = 21
MILLISECONDS_MAX = 50
MEGABYTES_MAX = 10
PATIENCE_SECONDS = 10
TENANT = "0" * 16
RUN = f"{TENANT}.sales.2026-06-11.1"


def woken_to(**work: object) -> object:
    checksum = xxhash.xxh3_64_hexdigest(json.dumps(work).encode(), seed=FORMAT)
    body = json.dumps({"format": FORMAT, "checksum": checksum, "value": work})
    return {"Records": [{"messageId": "1", "body": body}]}


REQUEST = {
    "version": "2.0",
    "rawPath": "/api/runs",
    "headers": {"host": "localhost", "authorization": f"Bearer dbk_{TENANT}-00000000_{'0' * 64}"},
    "requestContext": {"http": {"method": "GET"}, "stage": "$default", "timeEpoch": 0},
}
HANDLED = b'"batchItemFailures":[]'
# Each function's first event, and a part of the reply that it must give.
EVENTS = {
    "api": (REQUEST, b'"statusCode":401'),
    "scheduler": ({"do": "tick"}, b'"complete":true'),
    "poster": (woken_to(do="post", tenant=TENANT), HANDLED),
    "aggregator": (woken_to(do="advance", run=RUN, backfill=False, takeover=False), HANDLED),
    "shard": (woken_to(do="shard", run=RUN, backfill=False, shard=0, call="first"), HANDLED),
    "notifier": (woken_to(do="announce", tenant=TENANT, name="0"), HANDLED),
}


class Cloud(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self, event: object) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.events = [json.dumps(event).encode()]
        self.replies: Queue[tuple[float, bytes]] = Queue()
        self.storage_calls = 0


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    server: Cloud

    def answer(self, body: bytes, headers: str = "") -> None:
        self.wfile.write(f"HTTP/1.1 200 OK\r\n{headers}Content-Length: {len(body)}\r\n\r\n".encode() + body)

    def do_GET(self) -> None:
        deadline = int((time.time() + 60) * 1000)
        headers = f"Lambda-Runtime-Aws-Request-Id: 1\r\nLambda-Runtime-Deadline-Ms: {deadline}\r\n"
        self.answer(self.server.events.pop(), headers)

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if "/runtime/" in self.path:
            self.server.replies.put((time.perf_counter(), body))
        else:
            self.server.storage_calls += 1
            self.answer(b"{}")


def first_reply(command: list[str], event: object, expected: bytes) -> float:
    """In milliseconds."""
    with Cloud(event) as cloud:
        threading.Thread(target=cloud.serve_forever, args=[0.01], daemon=True).start()
        address = f"127.0.0.1:{cloud.server_port}"
        environment = {
            "AWS_LAMBDA_RUNTIME_API": address,
            "AWS_ENDPOINT_URL": f"http://{address}",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_REGION": "us-east-1",
            "AWS_LAMBDA_FUNCTION_MEMORY_SIZE": "1769",
            "DAYBOOK_QUEUE_URL_PREFIX": f"http://{address}/test-",
            "DAYBOOK_REQUESTS_PER_MINUTE": "30000",
        }
        for name in ["ACCESS_KEY_ID", "SECRET_ACCESS_KEY", "LAMBDA_FUNCTION_NAME", "LAMBDA_FUNCTION_VERSION"]:
            environment[f"AWS_{name}"] = "test"
        environment |= {"DAYBOOK_BUCKET": "test", "DAYBOOK_TABLE": "test"}
        start = time.perf_counter()
        with subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL) as process:
            try:
                end, reply = cloud.replies.get(timeout=PATIENCE_SECONDS)
            finally:
                process.kill()
        cloud.shutdown()
    if expected not in reply or not cloud.storage_calls:
        sys.exit(f"{command} replied {reply!r} after {cloud.storage_calls} calls to storage")
    return (end - start) * 1000


def zipped_megabytes(bootstrap: Path) -> float:
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as writer:
        writer.write(bootstrap, bootstrap.name)
    return archive.tell() / 1e6


def main() -> None:
    print("| function | zip | start to first reply |\n|---|---|---|")
    is_within_limits = True
    for name, (event, expected) in EVENTS.items():
        bootstrap = Path(sys.argv[1], name, "bootstrap")
        megabytes = zipped_megabytes(bootstrap)
        median = statistics.median(first_reply([str(bootstrap)], event, expected) for _ in range(ROUNDS))
        print(f"| `{name}` | {megabytes:.2f} MB | {median:.0f} ms |")
        is_within_limits &= megabytes < MEGABYTES_MAX and median < MILLISECONDS_MAX
    if not is_within_limits:
        sys.exit(f"each should be under {MEGABYTES_MAX} MB and {MILLISECONDS_MAX} ms")


if __name__ == "__main__":
    main()
