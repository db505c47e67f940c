"""A bucket for one test."""

import functools
import uuid

import tfio_fs
from tfio_fs.testing import servers

_admin = functools.cache(servers.admin)  # making one takes longer than most tests


class Bucket:
    """A new bucket. `env` reaches it through `proxy`; `admin`, `put` and the rest go direct."""

    def __init__(self, endpoint, proxy):
        self.endpoint, self.proxy = endpoint, proxy
        self.name = f"b-{uuid.uuid4().hex[:12]}"
        self.uri = f"s3://{self.name}"
        self.admin = _admin(endpoint)
        self.admin.create_bucket(Bucket=self.name)
        self.env = self.new_env()

    def new_env(self, s3=None, **settings):
        env = tfio_fs.Env(**settings)
        env.register_scheme("s3", tfio_fs.S3FileSystem(self.proxy.url, **s3 or {}), replace=True)
        return env

    def put(self, key, data=b"", **extra):
        self.admin.put_object(Bucket=self.name, Key=key, Body=data, **extra)
        return f"{self.uri}/{key}"

    def get(self, key):
        return self.admin.get_object(Bucket=self.name, Key=key)["Body"].read()

    def keys(self):
        pages = self.admin.get_paginator("list_objects_v2").paginate(Bucket=self.name)
        return [item["Key"] for page in pages for item in page.get("Contents", ())]

    def uploads(self, key):
        found = self.admin.list_multipart_uploads(Bucket=self.name, Prefix=key)
        return found.get("Uploads", [])

    @property
    def requests(self):
        return self.proxy.records

    @property
    def bytes_served(self):
        return sum(record.response_bytes for record in self.requests)
