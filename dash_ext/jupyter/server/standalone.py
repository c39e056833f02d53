"""A Jupyter Server that has only our page and our routes, for `dash-ext serve`."""

import errno
import logging
import re
import secrets
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from jupyter_server.base.handlers import JupyterHandler
from jupyter_server.serverapp import ServerApp
from jupyter_server.utils import url_path_join
from tornado import web
from traitlets.config import Config

from dash_ext.display import assets
from dash_ext.jupyter.rendezvous import Served
from dash_ext.jupyter.server import routes
from dash_ext.jupyter.server.death_notices import watch_for_deaths
from dash_ext.jupyter.server.library import Library

DEFAULT_PORT = 8765
_ASSETS = r"(standalone\.js|treemap\.js|sweep\.js|dashboard\.css)"
# Every address in it is relative, so it works under whatever prefix a proxy adds.
_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="referrer" content="same-origin">
<title>dash_ext</title>
<link rel="icon" href="data:,">
<link rel="stylesheet" href="static/dash_ext/dashboard.css">
<body class="dx-standalone">
<div id="panel" data-xsrf="{}"><noscript>This page needs JavaScript.</noscript></div>
<script src="static/dash_ext/standalone.js"></script>
</html>
"""


class _TokenHandler(JupyterHandler):
    """There is no page to log in on, so a request without the token is refused."""

    async def prepare(self, **options: Any) -> None:
        await super().prepare(_redirect_to_login=False)

    def write_error(self, status_code: int, **details: Any) -> None:
        self.set_header("Content-Type", "text/plain")
        needs = "Open the address that `dash-ext serve` printed, with its token."
        self.finish(needs if status_code == 403 else f"{status_code}")

    @web.authenticated
    def get(self, *path: str) -> None:
        raise web.HTTPError(404)


class _PageHandler(_TokenHandler):
    @web.authenticated
    def get(self, *path: str) -> None:
        self.set_header("Cache-Control", "no-store")
        self.finish(_PAGE.format(self.xsrf_token.decode()))


class _PrefixHandler(_TokenHandler):
    @web.authenticated
    def get(self, *path: str) -> None:
        self.redirect(f"{self.base_url}?{self.request.query}".rstrip("?"))


class _AssetHandler(_TokenHandler):
    @web.authenticated
    def get(self, *path: str) -> None:
        self.set_header(
            "Content-Type", "text/css" if path[0].endswith("css") else "text/javascript"
        )
        self.set_header("Cache-Control", "no-cache")
        self.finish(assets.read_asset(path[0]))


class SessionServer(ServerApp):
    default_services = ()  # type: ignore[assignment]

    @classmethod
    def listening(
        cls, root: Path, port: int | None, prefix: str, notify: Sequence[str]
    ) -> "SessionServer":
        assets.read_asset("standalone.js")
        config = Config()
        config.IdentityProvider.token = secrets.token_hex(24)
        config.ServerApp.update(
            ip="127.0.0.1",
            port=DEFAULT_PORT if port is None else port,
            port_retries=50 * (port is None),
            base_url=prefix,
            cookie_secret=secrets.token_bytes(32),
            allow_unauthenticated_access=False,
            # Behind a proxy the Host header is the proxy's. The token guards every request.
            allow_remote_access=True,
            allow_root=True,
            open_browser=False,
            answer_yes=True,
            terminals_enabled=False,
            log_level=logging.ERROR,
        )
        server = cls.instance(config=config)
        server.initialize([], find_extensions=False)
        library = Library(Served(root, (root,)), connections=None)
        ours: list[tuple[Any, ...]] = [
            ("/", _PageHandler),
            (f"/static/dash_ext/{_ASSETS}", _AssetHandler),
            *routes.handlers(library),
        ]
        rules = [(url_path_join(re.escape(server.base_url), route), *rest) for route, *rest in ours]
        rules += [(re.escape(server.base_url.rstrip("/")), _PrefixHandler), (".*", _TokenHandler)]
        # These come before all of Jupyter's own routes, and the last leaves none of those.
        server.web_app.add_handlers(".*$", rules)
        watch_for_deaths(library, notify, server.log.error)
        return server

    @property
    def address(self) -> str:
        return f"http://127.0.0.1:{self.port}{self.base_url}?token={self.identity_provider.token}"

    def load_config_file(self, *args: Any, **kwargs: Any) -> None:
        """The user's settings for Jupyter might take away the token, or listen elsewhere."""

    def write_server_info_file(self) -> None:
        """Other programs look there for servers to run kernels on."""

    def write_browser_open_files(self) -> None:
        pass

    def exit(self, exit_status: int | str | None = 0) -> None:
        if exit_status:
            raise OSError(errno.EADDRINUSE, f"cannot listen on port {self.port}")
        super().exit(exit_status)
