"""A real Jupyter server on loopback."""

import contextlib
import json
import re
import secrets
import subprocess
import sys
import urllib.error
import urllib.parse
import urllib.request
from pathlib import Path

import psutil

from tests.support.processes import isolated_environment, wait_for

_SETTINGS = {
    "apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
    "apputils-extension/themes": {"adaptive-theme": True},
    "docmanager-extension/plugin": {"autosave": False},
    # Every cell stays in the page, so a test can look at an output that is scrolled away.
    "notebook-extension/tracker": {"windowingMode": "none"},
}
_OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class Server:
    def __init__(self, home, *flags, app="jupyterlab", python=sys.executable, **environment):
        self.root = Path(home, "root").resolve()
        self.root.mkdir(exist_ok=True)
        self.token = secrets.token_hex(8)
        self.log = Path(home, "server.log")
        environment = isolated_environment(home, **environment)
        settings = Path(environment["JUPYTER_CONFIG_DIR"], "lab/user-settings/@jupyterlab")
        for plugin, values in _SETTINGS.items():
            file = settings / f"{plugin}.jupyterlab-settings"
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(json.dumps(values))
        command = [
            *(python, "-m", app, "--no-browser", "--allow-root", "--ip=127.0.0.1", "--port=0"),
            f"--IdentityProvider.token={self.token}",
            f"--ServerApp.root_dir={self.root}",
            "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
            "--LabApp.extension_manager=readonly",
            "--LabApp.expose_app_in_browser=True",
            *flags,
        ]
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                command, cwd=home, env=environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
        self._info = Path(environment["JUPYTER_RUNTIME_DIR"], f"jpserver-{self.process.pid}.json")

    def __enter__(self):
        try:
            wait_for(self._answers, 90)
        except BaseException:
            self.__exit__()
            raise
        return self

    def _answers(self):
        assert self.process.poll() is None, self.log.read_text()
        with contextlib.suppress(OSError, ValueError):
            self.url = json.loads(self._info.read_text())["url"]
            return self.request("api/status")[0] == 200

    def __exit__(self, *error):
        with contextlib.suppress(psutil.NoSuchProcess):
            for child in psutil.Process(self.process.pid).children(recursive=True):
                with contextlib.suppress(psutil.NoSuchProcess):
                    child.kill()
        self.process.kill()
        self.process.wait()

    def request(self, route, method="GET", token=None, **query):
        """The status and the body."""
        token = self.token if token is None else token
        request = urllib.request.Request(
            f"{self.url}{route}?{urllib.parse.urlencode(query, doseq=True)}",
            headers={"Authorization": f"token {token}"} if token else {},
            method=method,
        )
        try:
            with _OPENER.open(request, timeout=60) as response:
                return response.status, response.read()
        except urllib.error.HTTPError as error:
            return error.code, error.read()

    def stop_kernels(self):
        for session in json.loads(self.request("api/sessions")[1]):
            self.request(f"api/sessions/{session['id']}", "DELETE")


class Served(Server):
    """`dash-ext serve`, of the default folder in `home`."""

    def __init__(self, home, *flags, **environment):
        self.log = Path(home, "serve.log")
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-m", "dash_ext", "serve", "--port=0", *flags],
                cwd=home,
                env=isolated_environment(home, **environment),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    def _answers(self):
        assert self.process.poll() is None, self.log.read_text()
        if found := re.search(r"(http://\S+)\?token=(\w+)\n", self.log.read_text()):
            self.address, self.url, self.token = found[0].strip(), found[1], found[2]
        return found
