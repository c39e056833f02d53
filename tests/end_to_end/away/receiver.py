"""A receiver of notifications on loopback."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.processes import wait_for

SECRET = "hook-7f3a9c"


class Receiver:
    """`behaviour` is "answers", "refuses" or "hangs"."""

    def __init__(self, behaviour="answers"):
        messages = self.messages = []
        ended = self._ended = threading.Event()

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                messages.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
                if behaviour == "hangs":
                    ended.wait()
                    return
                self.send_response(200 if behaviour == "answers" else 403)
                self.end_headers()

            def log_message(self, *details):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.address = f"json://127.0.0.1:{self._server.server_port}/{SECRET}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self._ended.set()
        self._server.shutdown()
        self._server.server_close()

    @property
    def titles(self):
        return [one["title"] for one in self.messages]

    def wait_for(self, count, seconds=60):
        wait_for(lambda: len(self.messages) >= count, seconds)
        return self.messages[count - 1]
