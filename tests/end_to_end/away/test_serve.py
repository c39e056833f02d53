"""`dash-ext serve` and `dash-ext show --follow`."""

import contextlib
import json
import os
import pty
import signal
import socket
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

import dash_ext
from tests.support.processes import isolated_environment, wait_for
from tests.support.server import Served

OURS = ["", "static/dash_ext/standalone.js", "dash_ext/api/sessions", "dash_ext/api/export"]
JUPYTERS = ["api", "api/kernels", "api/contents", "api/terminals", "files/a.txt", "login", "lab"]


def command(*words, **options):
    return subprocess.Popen(
        [sys.executable, "-m", "dash_ext", *words], env=isolated_environment(Path.cwd()), **options
    )


def test_it_has_only_our_routes_and_none_without_the_token(tmp_path):
    with dash_ext.start("private") as session:
        session.log({"loss": 1})
    (tmp_path / "dash_sessions/a.txt").write_text("private")
    # The user's own Jupyter settings do not open it up.
    (config := tmp_path / "JUPYTER_CONFIG_DIR").mkdir()
    (config / "jupyter_server_config.json").write_text(
        json.dumps({"IdentityProvider": {"token": ""}, "ServerApp": {"ip": "127.0.0.2"}})
    )
    with Served(tmp_path) as served:
        listening = psutil.Process(served.process.pid).net_connections()
        assert {one.laddr.ip for one in listening} == {"127.0.0.1"}
        for route in (*OURS, *JUPYTERS):
            for token in ("", "wrong"):
                status, body = served.request(route, token=token)
                assert (status, b"private" in body) == (403, False), route
        assert [served.request(route)[0] for route in JUPYTERS] == [404] * len(JUPYTERS)
        assert served.request("api/kernels", "POST")[0] in (404, 405)
        (listed,) = json.loads(served.request("dash_ext/api/sessions")[1])["sessions"]
        assert listed["name"] == "private"
        assert served.request("dash_ext/api/export", path="../serve.log")[0] in (403, 404)
        served.process.send_signal(signal.SIGINT)
        assert served.process.wait(30) == 0
    assert served.log.read_text().startswith(f"The sessions in {tmp_path / 'dash_sessions'} are")
    assert not list((tmp_path / "JUPYTER_RUNTIME_DIR").glob("jpserver*"))


def test_a_port_that_is_taken_is_named():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        process = command("serve", f"--port={port}", stderr=subprocess.PIPE, text=True)
        error = process.communicate(timeout=60)[1]
    assert (process.returncode, "Traceback" in error) == (1, False)
    assert f"cannot listen on port {port}" in error


@pytest.mark.parametrize("is_terminal", [False, True])
def test_following_shows_a_run_until_it_ends(is_terminal):
    ours, theirs = pty.openpty() if is_terminal else os.pipe()
    os.set_blocking(ours, False)
    process = command("show", "--follow", stdout=theirs)
    seen = bytearray()

    def shows(text):
        with contextlib.suppress(BlockingIOError):
            seen.extend(os.read(ours, 1 << 16))
        return text.encode() in seen

    wait_for(lambda: shows("Waiting for a session in"))
    with dash_ext.start("watched") as session:
        session.log({"loss": 0.75, "name\x1b[2J": 1})
        wait_for(lambda: shows("watched · training") and shows("loss: 0.75 at step 0"))
        session.log({"loss": float("nan")})
        wait_for(lambda: shows("non-finite") and shows("cpu memory: "))
    wait_for(lambda: shows("watched · finished"))
    assert process.wait(30) == 0
    assert b"\x1b[2J" not in seen
    assert (b"\x1b[" in seen) == is_terminal
    os.close(ours), os.close(theirs)
