"""The api scorer, against servers on this machine."""

import json
import socket
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
import reference

from robustqa import RobustQAError, UnfinishedRunError, benchmark, load_items, load_run, save_items

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
KEY = "sk-test-0123456789"
ITEMS = load_items("sample")[:8]


def completion(text, finish_reason="stop"):
    return (
        200,
        {},
        {"choices": [{"index": 0, "finish_reason": finish_reason, "message": {"role": "assistant", "content": text}}]},
    )


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append((time.monotonic(), self.headers["Authorization"], request))
        reply = self.server.reply(request)
        if reply is None:
            return  # hangs up
        status, headers, body = reply
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def _own_key(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.reply = [], lambda request: completion("B")
        server.spec = f"api:mock,url=http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def stored_bytes():
    return b"".join(file.read_bytes() for file in Path().rglob("*") if file.is_file())


def test_answers_are_read_requests_run_at_once_and_the_key_is_sent_but_not_stored(server):
    together = threading.Barrier(4, timeout=20)

    def reply(request):
        together.wait()
        return completion("No idea." if ITEMS[0].question in request["messages"][-1]["content"] else "It is (B).\nB")

    server.reply = reply
    run = benchmark(ITEMS, f"{server.spec},system=Be brief,revision=1", "clean", out="run")
    assert (run.cell().unanswered, run.cell().accuracy) == (1, sum(item.answer == 1 for item in ITEMS[1:]) / 8)
    assert (run.predictions[0]["scores"], run.predictions[0]["response"]) == (None, "No idea.")
    asked = [{"role": "system", "content": "Be brief"}, {"role": "user", "content": reference.listed(ITEMS[0])}]
    assert asked in [request["messages"] for *_, request in server.requests]
    assert {key for _, key, _ in server.requests} == {f"Bearer {KEY}"}
    assert KEY.encode() not in stored_bytes()


def test_retry_after_is_respected(server):
    server.reply = lambda _: (429, {"Retry-After": "1.2"}, {}) if len(server.requests) == 1 else completion("A")
    assert benchmark(ITEMS[:1], server.spec, "clean").cell().unanswered == 0
    assert server.requests[1][0] - server.requests[0][0] >= 1.2


@pytest.mark.parametrize(
    "fault",
    [
        (500, {}, {}),
        None,
        (200, {}, {"error": "busy"}),
        completion("", "error"),
        (401, {}, {"error": {"message": f"bad key {KEY}"}}),
    ],
    ids=["server error", "hangs up", "no completion", "failed upstream", "quotes the key"],
)
def test_a_transport_failure_leaves_the_run_unfinished_and_the_same_command_goes_on(server, cli, fault):
    save_items(ITEMS, "items.jsonl")
    command = ["benchmark", "-d", "items.jsonl", "-a", "clean", "-m", f"{server.spec},retries=1,concurrency=1"]
    server.reply = lambda _: completion("B") if len(server.requests) <= 5 else fault
    failed = cli(*command)
    assert (failed.exit_code, "no reply from http://127.0.0.1" in failed.stderr) == (2, True)
    [folder] = Path("runs").iterdir()
    assert (load_run(folder).results.complete, load_run(folder).cells) == (False, [])
    assert KEY not in failed.output
    assert KEY.encode() not in stored_bytes()

    server.requests, server.reply = [], lambda _: completion("B")
    assert cli(*command).exit_code == 0
    assert (len(server.requests), load_run(folder).results.complete, load_run(folder).cell().unanswered) == (3, True, 0)


def test_answers_outlive_a_run_only_under_a_revision(server):
    counts = []
    for keys in ("", "", ",revision=a", ",revision=a,concurrency=2", ",revision=b"):
        server.requests = []
        benchmark(ITEMS, server.spec + keys, "clean", out="run")
        counts.append(len(server.requests))
    assert counts == [8, 8, 8, 0, 8]


def test_parameters_that_a_reasoning_model_refuses_are_changed(server):
    def reply(request):
        refused = next((name for name in ("max_tokens", "temperature") if name in request), None)
        return (400, {}, {"error": {"message": "unsupported", "param": refused}}) if refused else completion("A")

    server.reply = reply
    benchmark(ITEMS, f"{server.spec},concurrency=1,max_new_tokens=500", "clean")
    assert (len(server.requests), server.requests[-1][2]["max_completion_tokens"]) == (10, 500)


def test_bad_settings_are_refused_before_any_request(server):
    with pytest.raises(RobustQAError, match="may hold no password"):
        benchmark(ITEMS, server.spec.replace("//", "//me:secret@"), "clean")
    with pytest.raises(UnfinishedRunError, match="that key_env names is not set"):
        benchmark(ITEMS, f"{server.spec},key_env=NO_SUCH_KEY", "clean")
    assert server.requests == []


@pytest.mark.slow
def test_transformers_serve_gives_the_answers_of_local_generation():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [Path(sys.executable).with_name("transformers"), "serve", SMOL, "--host=127.0.0.1", f"--port={port}"]
    with subprocess.Popen([*command, "--device=cpu", "--dtype=float32"]) as process:
        try:
            local = benchmark(ITEMS[:3], f"causal:{SMOL},style=generate,max_new_tokens=8", "clean")
            spec = f"api:{SMOL},url=http://127.0.0.1:{port}/v1,max_new_tokens=8,concurrency=2,retries=20"
            served = benchmark(ITEMS[:3], spec, "clean")
        finally:
            process.kill()
    for ours, theirs in zip(local.predictions, served.predictions, strict=True):
        assert (ours["response"], ours["scores"]) == (theirs["response"].strip(), theirs["scores"])
    assert served.cell().unanswered < 3
