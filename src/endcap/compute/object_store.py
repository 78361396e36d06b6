"""Objects in an S3-compatible store. boto3 takes the endpoint and credentials from its own settings."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from itertools import islice
from typing import IO, Any, NamedTuple

from endcap.errors import ConfigError, DataError

SCHEME = "s3://"
_DELETED_AT_ONCE = 1000  # the most that S3 takes


def is_object_url(source: object) -> bool:
    return isinstance(source, str) and source.startswith(SCHEME)


class StoredObject(NamedTuple):
    url: str
    size: int
    modified_at: float


class ObjectStore:
    """Every failure is a `DataError` that names the object."""

    @cached_property
    def _client(self) -> Any:
        try:
            import boto3
        except ImportError:
            raise ConfigError("s3:// needs boto3. Install it with `pip install 'endcap[s3]'`.") from None
        return boto3.Session().client("s3")

    def under(self, url: str) -> list[StoredObject]:
        """Return the object of this name, or else all that lie under it as under a folder, by name."""
        bucket, key = _split(url)
        folder = f"{key.rstrip('/')}/" if key else ""
        with self._reporting(url):
            pages = self._client.get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=key)
            found = {each["Key"]: each for page in pages for each in page.get("Contents", ())}
        is_object = key in found and key != folder
        names = [key] if is_object else sorted(name for name in found if name.startswith(folder))
        return [
            StoredObject(
                f"{SCHEME}{bucket}/{name}", found[name]["Size"], found[name]["LastModified"].timestamp()
            )
            for name in names
            if not name.endswith("/")  # the marker of a folder
        ]

    def download(self, url: str, file: IO[bytes]) -> None:
        with self._reporting(url):
            self._client.download_fileobj(*_split(url), file)
        file.flush()

    def tail(self, url: str, size: int) -> bytes:
        """Return an object's last bytes."""
        bucket, key = _split(url)
        with self._reporting(url):
            return self._client.get_object(Bucket=bucket, Key=key, Range=f"bytes=-{size}")["Body"].read()

    def upload(self, url: str, file: IO[bytes]) -> None:
        with self._reporting(url):
            self._client.upload_fileobj(file, *_split(url))

    def delete_under(self, url: str) -> None:
        keys = ({"Key": _split(each.url)[1]} for each in self.under(url))
        with self._reporting(url):
            while batch := list(islice(keys, _DELETED_AT_ONCE)):
                self._client.delete_objects(Bucket=_split(url)[0], Delete={"Objects": batch})

    @contextmanager
    def _reporting(self, url: str) -> Iterator[None]:
        _ = self._client
        from boto3.exceptions import Boto3Error
        from botocore.exceptions import BotoCoreError, ClientError

        try:
            yield
        except (Boto3Error, BotoCoreError, ClientError) as error:
            cause = str(error).splitlines()[0].rstrip(".:")
            raise DataError(
                f"{url} cannot be reached ({cause}). Check the name, and on every machine AWS_ACCESS_KEY_ID, "
                "AWS_SECRET_ACCESS_KEY and, for a store other than Amazon's, AWS_ENDPOINT_URL."
            ) from None


def _split(url: str) -> tuple[str, str]:
    bucket, _, key = url.removeprefix(SCHEME).partition("/")
    return bucket, key
