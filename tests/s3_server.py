"""moto's S3 on loopback, behind a layer that notes each request and can misbehave."""

import logging
import threading
import uuid
from contextlib import nullcontext
from functools import cache
from typing import NamedTuple

from tests.offline import require_inside


class Asked(NamedTuple):
    method: str
    path: str
    query: str
    sent: int
    received: int


class S3Server:
    def __init__(self):
        from moto.server import create_backend_app
        from werkzeug.serving import make_server

        require_inside()
        logging.getLogger("werkzeug").setLevel(logging.ERROR)
        self.requests = []
        self.meddle = None
        """Gets a request and a function that serves one, and gives the response."""
        self._moto = create_backend_app("s3")
        self._turn = threading.Lock()
        http = make_server("127.0.0.1", 0, self._serve, threaded=True)
        threading.Thread(target=http.serve_forever, daemon=True).start()
        self.env = {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{http.server_port}",
            "AWS_ACCESS_KEY_ID": "dummy",
            "AWS_SECRET_ACCESS_KEY": "dummy-secret",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }

    def new_bucket(self, monkeypatch):
        """Points the clients at this server, and gives the bucket's URL."""
        import s3fs

        for name, value in self.env.items():
            monkeypatch.setenv(name, value)
        self.meddle, self.files = None, s3fs.S3FileSystem(use_listings_cache=False)
        self.files.call_s3("create_bucket", Bucket=(bucket := uuid.uuid4().hex))
        self.requests.clear()
        return f"s3://{bucket}"

    def _serve(self, environ, start_response):
        from werkzeug import Request

        request = Request(environ)
        response = self.meddle(request, self._answer) if self.meddle else self._answer(request)
        sizes = request.content_length or 0, len(response.get_data())
        self.requests.append(Asked(request.method, request.path, request.query_string.decode(), *sizes))
        return response(environ, start_response)

    def _answer(self, request):
        from werkzeug import Response

        # moto looks for the key and then writes, where S3 does both at once.
        with self._turn if "If-None-Match" in request.headers else nullcontext():
            return Response.from_app(self._moto, request.environ, buffered=True)


def refusal(status, code):
    from werkzeug import Response

    return Response(f"<Error><Code>{code}</Code><Message>{code}</Message></Error>", status, mimetype="text/xml")


s3_server = cache(S3Server)
