"""Fetching, against a server on the loopback address."""

import hashlib
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

import mne_luna
from mne_luna.runtime import weights

from ..helpers import simulate


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, body = self.server, self.server.body
        server.requests.append(self.path)
        if server.mode == "forbidden":
            return self.send_error(403)
        if server.mode == "silent":
            return server.over.wait(10)
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[:1000])
        if server.mode == "together":
            server.both.wait(60)
        if server.mode == "breaks twice" and len(server.requests) < 3:
            return self.wfile.write(body[1000:-10])
        if server.mode != "cut short":
            self.wfile.write(body[:999:-1] if server.mode == "wrong hash" else body[1000:])

    def log_message(self, *args):
        pass


@pytest.fixture
def server(monkeypatch, tiny, tmp_path):
    tiny.save(tmp_path / "served")
    body = (tmp_path / "served").read_bytes()
    digest = hashlib.sha256(body).hexdigest()
    monkeypatch.setitem(weights.RELEASES, "base", digest)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.body, server.mode, server.requests = body, "fine", []
        server.both, server.over = threading.Barrier(2), threading.Event()
        server.target = Path(os.environ["MNE_DATA"]) / "mne-luna" / "LUNA_base.safetensors"
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.over.set()
        server.shutdown()


def test_download_once(server, tiny, capsys):
    assert mne_luna.load_model(verbose=True).config == tiny.config
    logged = capsys.readouterr()
    assert "CC BY-ND 4.0" in logged.out
    assert "100%" in logged.err
    assert mne_luna.fetch_weights("base", verbose=True) == server.target
    assert "CC BY-ND" not in capsys.readouterr().out
    revision = "999c1af0fd6fbfb43ed47169c61fe9faa49cfe9f"
    assert server.requests == [f"/PulpBio/LUNA/resolve/{revision}/LUNA_base.safetensors"]


def test_embed_fetches_base_by_default(server):
    provenance = mne_luna.embed(simulate(seconds=5)).provenance
    assert provenance["model"] == "base"
    assert provenance["sha256"] == hashlib.sha256(server.body).hexdigest()


@pytest.mark.parametrize(
    ("mode", "cause"),
    [
        ("forbidden", "403"),
        ("cut short", "IncompleteRead"),
        ("wrong hash", "SHA-256"),
        ("silent", "timed out"),
    ],
)
def test_failure_says_what_to_do_and_leaves_nothing(server, mode, cause, monkeypatch):
    monkeypatch.setattr(weights, "TIMEOUT_SECONDS", 1)
    server.mode = mode
    with pytest.raises(OSError, match=cause) as failure:
        mne_luna.load_model("base")
    for part in (os.environ["HF_ENDPOINT"], str(server.target), "Offline"):
        assert part in str(failure.value)
    assert list(server.target.parent.iterdir()) == []


def test_a_download_that_breaks_off_is_tried_again(server):
    server.mode = "breaks twice"
    assert mne_luna.fetch_weights().read_bytes() == server.body
    assert len(server.requests) == 3


def test_a_file_put_by_hand_is_checked(server):
    server.mode = "forbidden"
    server.target.parent.mkdir()
    server.target.write_bytes(server.body)
    mne_luna.embed(simulate(seconds=5))
    assert server.requests == []
    server.target.write_bytes(server.body[:-1] + b"x")
    with pytest.raises(OSError, match="wrong SHA-256"):
        mne_luna.embed(simulate(seconds=5))


def test_two_processes_at_once(server):
    server.mode = "together"  # neither gets the end of the file before both have its start
    script = (
        "from mne_luna.runtime.weights import RELEASES; from mne_luna import load_model;"
        f"RELEASES['base'] = {weights.RELEASES['base']!r}; load_model(verbose=False)"
    )
    processes = [subprocess.Popen([sys.executable, "-c", script]) for _ in range(2)]
    assert [process.wait(120) for process in processes] == [0, 0]
    assert list(server.target.parent.iterdir()) == [server.target]
    assert server.target.read_bytes() == server.body
