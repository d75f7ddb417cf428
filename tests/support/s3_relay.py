"""A relay in front of the S3 server, which gives the answers that only a busy or faulty service does."""

import http.client
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from support.servers import HOST


class Relay(ThreadingHTTPServer):
    """`fault(request)` sees each request first. It returns a status to answer with, or None to pass it on."""

    def __init__(self, server):
        super().__init__((HOST, 0), _Request)
        self.url, self.behind = f"http://{HOST}:{self.server_port}", server.ports["s3.port"]
        self.fault = lambda request: None
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """Clients hang up on purpose here."""


class _Request(BaseHTTPRequestHandler):
    def answer(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        status = self.server.fault(self)
        made_up = (status, [("Content-Length", "0"), ("ETag", '"made-up"')], b"")
        status, headers, body = made_up if status else self.pass_on()
        self.send_response_only(status)
        for name, value in headers:
            if name.lower() != "transfer-encoding":
                self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = answer

    def pass_on(self):
        connection = http.client.HTTPConnection(HOST, self.server.behind)
        try:
            connection.request(self.command, self.path, self.body, dict(self.headers))
            response = connection.getresponse()
            return response.status, response.getheaders(), response.read()
        finally:
            connection.close()

    def log_message(self, *_):
        pass
