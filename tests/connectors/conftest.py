import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest


class Exchange(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.answer(self)

    do_PUT = do_GET

    def send(self, status, body=b"", headers=None, sized=True, cut_at=None):
        self.send_response(status)
        for name, value in {**({"Content-Length": len(body)} if sized else {}), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body[:cut_at])

    def log_message(self, *arguments):
        pass


@pytest.fixture
def serve():
    """Starts a web server that hands each `Exchange` to a function, and returns its `host:port`."""
    servers = []

    def start(answer, tls=None):
        server = ThreadingHTTPServer(("127.0.0.1", 0), Exchange)
        server.socket = tls.wrap_socket(server.socket, server_side=True) if tls else server.socket
        server.answer = answer
        server.handle_error = lambda *arguments: None  # readers hang up when they seek
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        servers.append(server)
        return f"127.0.0.1:{server.server_port}"

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()
