"""A stand-in for Google Cloud Storage on loopback: whole objects, with no rename and no append."""

import contextlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit


@contextlib.contextmanager
def serve(handler):
    ThreadingHTTPServer.request_queue_size = 128
    server = ThreadingHTTPServer(("127.0.0.1", 0), handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    try:
        yield f"http://127.0.0.1:{server.server_port}"
    finally:
        server.shutdown()
        server.server_close()


class Store(BaseHTTPRequestHandler):
    """Keeps the objects of `gs://bucket` as files in `folder`."""

    folder, uploads, lock = None, None, threading.Lock()

    def handle_request(self):
        url = urlsplit(self.path)
        self.query = dict(parse_qsl(url.query))
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        name = unquote(url.path.partition("/o/")[2]) or self.query.get("name", "")
        with self.lock:
            if url.path.startswith("/batch"):
                self.delete_batch()
            elif url.path.startswith("/upload"):
                self.upload(name)
            elif self.command not in ("GET", "DELETE") or "/b/bucket" not in url.path:
                self.fail(400)
            elif not name and url.path.rstrip("/").endswith("/o"):
                self.list_objects(self.query.get("prefix", ""), self.query.get("delimiter"))
            elif not name:
                self.answer(200, {"kind": "storage#bucket", "name": "bucket"})
            elif name.endswith("/") or not (self.folder / name).is_file():
                self.fail(404)
            elif self.is_allowed(name):
                self.serve_object(name)

    do_GET = do_POST = do_PUT = do_DELETE = handle_request

    def generation(self, name):
        path = self.folder / name
        return str(path.stat().st_mtime_ns if path.is_file() else 0)

    def describe(self, name):
        when, size = "2026-01-01T00:00:00.000Z", str((self.folder / name).stat().st_size)
        facts = {"size": size, "generation": self.generation(name), "updated": when}
        return {
            "kind": "storage#object",
            "bucket": "bucket",
            "name": name,
            "timeCreated": when,
        } | facts

    def is_allowed(self, name):
        now = self.generation(name)
        if self.query.get("ifGenerationMatch", now) != now:
            return self.fail(412)
        return self.query.get("ifGenerationNotMatch") != now or self.answer(304, b"")

    def serve_object(self, name):
        if self.command == "DELETE":
            self.remove(name)
            return self.answer(204, b"")
        if self.query.get("alt") != "media":
            return self.answer(200, self.describe(name))
        content = (self.folder / name).read_bytes()
        headers = {"x-goog-generation": self.generation(name)}
        if not (span := re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", ""))):
            return self.answer(200, content, headers)
        first, last = int(span[1]), min(int(span[2] or len(content)), len(content) - 1)
        headers["Content-Range"] = f"bytes {first}-{last}/{len(content)}"
        return self.answer(206, content[first : last + 1], headers)

    def list_objects(self, prefix, delimiter):
        items, prefixes = [], set()
        for path in sorted((self.folder / prefix.rpartition("/")[0]).rglob("*")):
            name = path.relative_to(self.folder).as_posix()
            child, deeper, _ = name.removeprefix(prefix).partition("/")
            if path.is_file() and name.startswith(prefix) and delimiter and deeper:
                prefixes.add(f"{prefix}{child}/")
            elif path.is_file() and name.startswith(prefix):
                items.append(self.describe(name))
        self.answer(200, {"kind": "storage#objects", "items": items, "prefixes": sorted(prefixes)})

    def upload(self, name):
        kind, content = self.query.get("uploadType"), self.body
        if "upload_id" in self.query:
            name, so_far = self.uploads[self.query["upload_id"]]
            content = so_far + self.body
            if self.headers.get("Content-Range", "").endswith("/*"):
                self.uploads[self.query["upload_id"]] = name, content
                return self.answer(308, b"", {"Range": f"bytes=0-{len(content) - 1}"})
        elif kind == "resumable":
            number = str(len(self.uploads))
            self.uploads[number] = name or json.loads(self.body)["name"], b""
            place = f"http://{self.headers['Host']}/upload/o?upload_id={number}"
            return self.answer(200, b"", {"Location": place})
        elif kind == "multipart":
            parts = re.fullmatch(rb".*?\n\n(.*?)\n--==0==.*?\n\n(.*)\n--==0==--", self.body, re.S)
            name, content = json.loads(parts[1])["name"], parts[2]
        if self.is_allowed(name):
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_bytes(content)
            self.answer(200, self.describe(name))
        return None

    def delete_batch(self):
        names = map(unquote, re.findall(r"DELETE \S+/o/([^ ?]+)", self.body.decode()))
        parts = [
            f"--b\r\nContent-ID: <response-{place}>\r\n\r\nHTTP/1.1 {self.remove(name)}\r\n\r\n"
            for place, name in enumerate(names, 1)
        ]
        self.answer(
            200,
            "".join([*parts, "--b--"]).encode(),
            {"Content-Type": "multipart/mixed; boundary=b"},
        )

    def remove(self, name):
        if not (self.folder / name).is_file():
            return "404 Not Found"
        (self.folder / name).unlink()
        return "204 No Content"

    def fail(self, status):
        self.answer(status, {"error": {"code": status, "message": self.responses[status][0]}})

    def answer(self, status, body, headers=()):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for header in ({"Content-Length": len(body)} | dict(headers)).items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def bucket(folder):
    """Yields the environment that sends every client here, and with no search for credentials."""
    with serve(type("Bucket", (Store,), {"folder": folder, "uploads": {}})) as address:
        yield {
            "STORAGE_EMULATOR_HOST": address,
            "CLOUD_STORAGE_EMULATOR_ENDPOINT": address,
            "FSSPEC_GCS": '{"token": "anon", "project": "test"}',
            "GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT": "false",
            "NO_GCE_CHECK": "true",
            "TENSORSTORE_GCS_HTTP_URL": address,
            "TENSORSTORE_GCS_BACKEND": "gcs",
            "TENSORSTORE_GCS_HTTP_VERSION": "1.1",
            "GOOGLE_AUTH_TOKEN_FOR_TESTING": "none",
            "GCE_METADATA_ROOT": address.removeprefix("http://"),
            # Orbax asks Google about the bucket, unless the credentials cannot be loaded.
            "GOOGLE_APPLICATION_CREDENTIALS": str(folder / "no-credentials.json"),
        }
