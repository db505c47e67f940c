"""gcp-storage-emulator, corrected where it departs from Cloud Storage's documented behaviour.

It ignores preconditions, generations and page sizes; answers a range past the end; folds `\\` and
`//` in names; does not transcode gzip; drops a rewrite's body; and leaves out a download's headers.
"""

import gzip
import http.server
import re
import sys
import threading
from datetime import datetime
from email.utils import format_datetime
from functools import partial
from http import HTTPStatus
from urllib.parse import quote

from gcp_storage_emulator import server
from gcp_storage_emulator.exceptions import NotFound
from gcp_storage_emulator.handlers import objects
from gcp_storage_emulator.storage import Storage

ONE_AT_A_TIME = threading.Lock()


class LiteralStorage(Storage):
    def _object_path(self, bucket_name, file_name):
        return f"{bucket_name}/{quote(file_name, safe='')}~"

    def _write_config_to_file(self):
        """It would dump every object's description after each change."""

    def _bucket_soft_delete_retention_seconds(self, bucket_name):
        return 0


def given(request, name):
    return request.query.get(name, [None])[0]


def generation(storage, bucket, name):
    return storage.objects.get(bucket, {}).get(name, {}).get("generation", "0")


def is_refused(request, response, storage, bucket, name):
    if given(request, "ifGenerationMatch") not in (None, generation(storage, bucket, name)):
        response.status = HTTPStatus.PRECONDITION_FAILED
        response.json({"error": {"code": 412, "message": "A pre-condition did not hold."}})
        return True
    return False


def insert(request, response, storage):
    is_multipart = given(request, "uploadType") == "multipart"
    name = (
        given(request, "name") or (request.data["meta"] if is_multipart else request.data)["name"]
    )
    if not is_refused(request, response, storage, request.params["bucket_name"], name):
        objects.insert(request, response, storage)


def upload_partial(request, response, storage):
    found = storage.get_resumable_file_obj(given(request, "upload_id"))
    if not is_refused(request, response, storage, found["bucket"], found["name"]):
        objects.upload_partial(request, response, storage)


def rewrite(request, response, storage):
    names = request.params
    now = generation(storage, names["bucket_name"], names["object_id"])
    if given(request, "sourceGeneration") not in (None, now):
        raise NotFound
    target = names["dest_bucket_name"], names["dest_object_id"]
    if not is_refused(request, response, storage, *target):
        objects.rewrite(request, response, storage)
        made = storage.get_file_obj(*target)
        made["storageClass"] = "STANDARD"
        if request.data:  # it replaces all that the source had
            for name in ("contentEncoding", "cacheControl", "metadata"):
                made.pop(name, None)
            made.update(request.data)


def download(request, response, storage):
    names = request.params["bucket_name"], request.params["object_id"]
    found = storage.get_file_obj(*names)
    if given(request, "generation") not in (None, found["generation"]):
        raise NotFound
    response["x-goog-generation"] = found["generation"]
    response["Last-Modified"] = format_datetime(datetime.fromisoformat(found["updated"]), True)
    if found.get("contentEncoding") == "gzip":
        if "gzip" not in request.get_header("accept-encoding", ""):
            return response.write_file(gzip.decompress(storage.get_file(*names)))
        response["Content-Encoding"] = "gzip"
    start = re.match(r"bytes=(\d+)-", request.get_header("range", ""))
    if start and int(start[1]) >= int(found["size"]):
        response.status = HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE
    else:
        objects.download(request, response, storage)


def ls(request, response, storage):
    bucket, prefix = request.params["bucket_name"], given(request, "prefix")
    items, prefixes = storage.get_file_list(bucket, prefix, given(request, "delimiter"))
    after, most = given(request, "pageToken") or "", int(given(request, "maxResults") or 1000)
    every = {item["name"]: item for item in items} | dict.fromkeys(prefixes)
    left = sorted(name for name in every if name > after)
    names = left[: min(most, 1000)]
    page = {"kind": "storage#objects", "items": [every[name] for name in names if every[name]]}
    page["prefixes"] = [name for name in names if not every[name]]
    response.json(page | ({"nextPageToken": names[-1]} if len(names) < len(left) else {}))


CORRECTED = {
    getattr(objects, f.__name__): f for f in (insert, upload_partial, rewrite, download, ls)
}


class Handler(server.RequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        request, response = server.Request(self, self.command), server.Response(self)
        request.data  # noqa: B018  (a body left unread would spoil the connection)
        routes = ((re.fullmatch(regex, request.path), by) for regex, by in server.HANDLERS)
        match, by_method = next(route for route in routes if route[0])
        request.set_match(match)
        handler = by_method[self.command]
        with ONE_AT_A_TIME:
            try:
                CORRECTED.get(handler, handler)(request, response, self.storage)
            except NotFound:
                response.status = HTTPStatus.NOT_FOUND
        response.close()

    do_POST = do_PUT = do_PATCH = do_DELETE = do_GET


class Server(http.server.ThreadingHTTPServer):
    request_queue_size = 128


if __name__ == "__main__":
    Server(("127.0.0.1", int(sys.argv[1])), partial(Handler, LiteralStorage(True))).serve_forever()
