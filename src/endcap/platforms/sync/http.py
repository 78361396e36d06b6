"""Calls to a store, tried again while it is busy or away. No redirect is followed, so credentials go nowhere else."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from email.utils import parsedate_to_datetime
from importlib.metadata import version
from time import monotonic, sleep, time
from typing import Any, NamedTuple, TypeVar

import httpx
import orjson
import tenacity

from endcap import progress
from endcap.errors import SyncError
from endcap.platforms.sync.connection import is_loopback

Result = TypeVar("Result")

TIMEOUT_SECONDS = 60.0  # of silence
_ATTEMPTS = 7
_TIMEOUTS_AN_ANSWER = 3  # a server may also hang by sending a byte now and then
_LONGEST_WAIT = 300.0
_LARGEST_ANSWER = 2**28
_LONGEST_QUOTE = 300


class TransientError(Exception):
    """The same call may work after `wait` seconds, where the store has said how long."""

    def __init__(self, cause: str, wait: float | None = None) -> None:
        super().__init__(cause)
        self.wait = wait


class Answer(NamedTuple):
    status: int
    headers: httpx.Headers
    body: Any  # None if it is not JSON


class StoreHttp:
    """Each call names its own credentials. `secrets` are taken out of whatever is quoted from an answer."""

    def __init__(self, address: str, secrets: Sequence[str]) -> None:
        self.address, self.secrets = address, list(secrets)
        self.attempts, self._clock_offset = _ATTEMPTS, 0.0
        self._client = httpx.Client(
            timeout=TIMEOUT_SECONDS,
            headers={"User-Agent": f"endcap/{version('endcap')}"},
            trust_env=not is_loopback(address),  # a proxy would be able to read plain HTTP
        )

    def close(self) -> None:
        self._client.close()

    def now(self) -> float:
        """The time by the store's clock, which dates its changes. It is up to a second early."""
        return time() + self._clock_offset

    def pause(self, seconds: float) -> None:
        sleep(min(max(seconds, 0), _LONGEST_WAIT))

    def retried(self, attempt: Callable[[], Result], attempts: int | None = None) -> Result:
        """Call `attempt` until it raises no `TransientError`, waiting longer each time."""
        backoff = tenacity.wait_exponential_jitter(max=60)

        def wait(state: tenacity.RetryCallState) -> float:
            error = state.outcome and state.outcome.exception()
            assert isinstance(error, TransientError)
            progress.report(f"Waiting for the store: {error}")
            return backoff(state) if error.wait is None else error.wait

        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(TransientError),
            stop=tenacity.stop_after_attempt(attempts or self.attempts),
            wait=wait,
            sleep=self.pause,
            reraise=True,
        )
        try:
            return retrying(attempt)
        except TransientError as error:
            raise SyncError(f"{self.address} cannot be read now: {error}. Nothing is lost.") from None

    def call(self, method: str, path: str, **request: Any) -> Answer:
        """Make one attempt. `request` has the keywords of httpx."""
        deadline, content = monotonic() + _TIMEOUTS_AN_ANSWER * TIMEOUT_SECONDS, bytearray()
        with self.opened(method, self.address + path, **request) as response:
            with suppress(KeyError, ValueError):
                self._clock_offset = parsedate_to_datetime(response.headers["Date"]).timestamp() - time()
            for chunk in response.iter_bytes():
                content += chunk
                if len(content) > _LARGEST_ANSWER or monotonic() > deadline:
                    raise TransientError("its answer does not end")
        try:
            body = orjson.loads(content.removeprefix(b"\xef\xbb\xbf"))  # a PHP file's byte order mark
        except orjson.JSONDecodeError:
            body = None
        return Answer(response.status_code, response.headers, body)

    @contextmanager
    def opened(self, method: str, url: str, **request: Any) -> Iterator[httpx.Response]:
        try:
            with self._client.stream(method, url, **request) as response:
                self._check(response)
                yield response
        except httpx.TimeoutException:
            raise TransientError("it does not answer") from None
        except httpx.RequestError as error:
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                raise SyncError(
                    f"The certificate of {self.address} is not trusted. Renew it, or name the file of your own "
                    "authority in SSL_CERT_FILE."
                ) from None
            raise TransientError(f"the connection failed ({self.quoted(error)})") from None

    def quoted(self, said: object) -> str:
        text = " ".join(str(said).split())
        for secret in self.secrets:
            text = text.replace(secret, "***")
        return text[:_LONGEST_QUOTE].rstrip(".")

    def _check(self, response: httpx.Response) -> None:
        status = response.status_code
        if response.is_redirect:
            target = self.quoted(response.headers.get("Location", "another address").partition("?")[0])
            raise SyncError(
                f"{self.address} redirects to {target}, and credentials are not sent on. If that is the store, "
                "connect it by that address."
            )
        if status in (408, 429) or status >= 500:
            asked = response.headers.get("Retry-After", "")
            wait = float(asked) if asked.replace(".", "", 1).isdecimal() else None
            raise TransientError(f"it answers {status}", wait)
