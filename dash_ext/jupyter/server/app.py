"""The Jupyter Server extension."""

import os
from pathlib import Path

import traitlets
from jupyter_server.extension.application import ExtensionApp
from tornado.ioloop import PeriodicCallback

from dash_ext.capture import addresses
from dash_ext.display import assets
from dash_ext.jupyter.rendezvous import Served
from dash_ext.jupyter.server import routes
from dash_ext.jupyter.server.death_notices import watch_for_deaths
from dash_ext.jupyter.server.kernel_watch import LOOK_SECONDS, KernelWatch
from dash_ext.jupyter.server.library import Library
from dash_ext.store.files import layout


class DashExt(ExtensionApp):
    name = "dash_ext"

    folders = traitlets.List(
        traitlets.Unicode(), help="Folders outside the server's root whose sessions are served too."
    ).tag(config=True)
    notify = traitlets.List(
        traitlets.Unicode(), help="Apprise URLs to tell when a recording process is killed."
    ).tag(config=True)

    def initialize_settings(self) -> None:
        # Served as /static/dash_ext: our own code, of which the panel loads plotly on demand.
        self.static_paths = [str(assets.FOLDER)]

    def initialize_handlers(self) -> None:
        assert self.serverapp is not None
        folders = filter(None, [*self.folders, os.environ.get(layout.ROOT_VARIABLE)])
        served = Served(
            Path(self.serverapp.root_dir).resolve(),
            tuple(Path(folder).expanduser().resolve() for folder in folders),
        )
        served.announce()
        connections = Path(self.serverapp.runtime_dir)
        library = Library(served, connections)
        # Never stopped: the server shuts its kernels down after it has stopped its extensions.
        watch = KernelWatch(self.serverapp.kernel_manager, served, connections)
        PeriodicCallback(watch.look, LOOK_SECONDS * 1000).start()
        watch_for_deaths(
            library, addresses.split(self.notify) or addresses.from_environment(), self.log.warning
        )
        self.handlers += routes.handlers(library)
