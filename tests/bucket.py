"""A read-only stand-in for Google Cloud Storage on loopback, which serves a folder."""

import contextlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit


@contextlib.contextmanager
def serve(handler):
    server = ThreadingHTTPServer(("127.0.0.1", 0), handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    try:
        yield f"http://127.0.0.1:{server.server_port}"
    finally:
        server.shutdown()
        server.server_close()


@contextlib.contextmanager
def bucket(folder):
    """Yields the environment that sends every client here, and with no search for credentials."""

    def describe(path):
        stat = path.stat()
        name, when = path.relative_to(folder).as_posix(), "2026-01-01T00:00:00.000Z"
        facts = {"size": str(stat.st_size), "generation": "1", "updated": when, "timeCreated": when}
        return {"kind": "storage#object", "bucket": "bucket", "name": name, **facts}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            url = urlsplit(self.path)
            query = dict(parse_qsl(url.query))
            name = unquote(url.path.partition("/o/")[2])
            if not name:
                self.list_objects(query.get("prefix", ""), query.get("delimiter"))
            elif not (folder / name).is_file():
                self.answer(404, b'{"error": {"code": 404, "message": "Not Found"}}')
            elif query.get("alt") == "media":
                self.send_object((folder / name).read_bytes())
            else:
                self.answer(200, json.dumps(describe(folder / name)).encode())

        def list_objects(self, prefix, delimiter):
            items, prefixes = [], set()
            for item in (describe(path) for path in sorted(folder.rglob("*")) if path.is_file()):
                child, deeper, _ = item["name"].removeprefix(prefix).partition("/")
                if item["name"].startswith(prefix):
                    prefixes.add(f"{prefix}{child}/") if delimiter and deeper else items.append(
                        item
                    )
            listing = {"kind": "storage#objects", "items": items, "prefixes": sorted(prefixes)}
            self.answer(200, json.dumps(listing).encode())

        def send_object(self, content):
            if not (span := re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", ""))):
                return self.answer(200, content)
            first, last = int(span[1]), min(int(span[2] or len(content)), len(content) - 1)
            extent = {"Content-Range": f"bytes {first}-{last}/{len(content)}"}
            return self.answer(206, content[first : last + 1], extent)

        def answer(self, status, body, headers=()):
            self.send_response(status)
            usual = {"Content-Length": len(body), "x-goog-generation": 1}
            for header in (usual | dict(headers)).items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with serve(Handler) as address:
        yield {
            "STORAGE_EMULATOR_HOST": address,
            "CLOUD_STORAGE_EMULATOR_ENDPOINT": address,
            "FSSPEC_GCS": '{"token": "anon", "project": "test"}',
            "GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT": "false",
            "NO_GCE_CHECK": "true",
        }
