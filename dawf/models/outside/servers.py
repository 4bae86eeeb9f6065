"""JSON over HTTP, to whichever of several servers answers."""

import functools
import json
import os
import re
import time
from typing import Any

import urllib3

from dawf.core.errors import InputError, SolveFailed, Stopped

CONNECT_SECONDS = 10
FIRST_PAUSE, LONGEST_PAUSE = 0.5, 30.0
SHUNNED_SECONDS = 30
MAX_ANSWER_BYTES = 2**30
PYTHON_FLOATS = re.compile(rb"(?<=[\[ ,])-?(nan|inf)(?=[\], ])")  # which the Python server sends


class Servers:
    def __init__(self, urls: list[str], timeout: float, retries: int) -> None:
        for url in urls:
            if not re.match(r"https?://[^/\s]+", url):
                raise InputError(f"A server's `url` is like http://localhost:4242, not {url!r}.")
        self.urls, self.timeout, self.retries = (
            [each.rstrip("/") for each in urls],
            timeout,
            retries,
        )
        self._shunned: dict[str, float] = {}

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return type(self), (self.urls, self.timeout, self.retries)

    def ask(self, path: str, body: dict[str, Any] | None, field: str) -> Any:
        """One field of the answer. Only a model that itself fails twice gives SolveFailed."""
        trouble, failed = "", False
        for turn in range(self.retries + 1):
            time.sleep(turn and min(FIRST_PAUSE * 2 ** (turn - 1), LONGEST_PAUSE))
            queue = self._in_order()
            while queue:
                url = queue.pop(0)
                try:
                    status, answer = self._exchange(f"{url}/{path}", body)
                except urllib3.exceptions.HTTPError as error:
                    trouble = f"{url}: {error}"
                else:
                    if status == 200 and field in answer:
                        return answer[field]
                    if status == 500 and not failed:  # the fault may be this server's, or brief
                        failed, queue = True, [*queue, url]
                        continue
                    trouble = f"{url} answered {path} with {_refusal(status, answer, path)}"
                self._shunned[url] = time.monotonic() + SHUNNED_SECONDS
        raise Stopped(f"No UM-Bridge server answers, after {self.retries + 1} tries. {trouble}.")

    def _in_order(self) -> list[str]:
        """By chance, so that workers spread out with no word between them."""
        now = time.monotonic()
        return sorted(self.urls, key=lambda url: (self._shunned.get(url, 0) > now, os.urandom(4)))

    def _exchange(self, url: str, body: dict[str, Any] | None) -> tuple[int, dict[str, Any]]:
        response = _pool(os.getpid()).request(
            "GET" if body is None else "POST",
            url,
            json=body,
            timeout=urllib3.Timeout(connect=min(CONNECT_SECONDS, self.timeout), read=self.timeout),
            retries=False,
            preload_content=False,
        )
        content = bytearray()
        for piece in response.stream():
            content += piece
            if len(content) > MAX_ANSWER_BYTES:
                response.close()
                raise Stopped(f"The answer from {url} is past the limit of 1 GiB.")
        try:
            answer = json.loads(PYTHON_FLOATS.sub(b"NaN", content))
        except (ValueError, RecursionError):
            answer = None
        if not isinstance(answer, dict):
            answer = {
                "error": {"message": " ".join(content[:200].decode(errors="replace").split())}
            }
        return response.status, answer


@functools.cache
def _pool(process: int) -> urllib3.PoolManager:
    return urllib3.PoolManager(num_pools=1000, maxsize=64)


def _refusal(status: int, answer: dict[str, Any], path: str) -> str:
    """Raises what the model is to blame for, and describes the rest."""
    error = answer.get("error")
    error = error if isinstance(error, dict) else {}
    words = f"status {status}: {error.get('message', 'no message')}".rstrip(".")
    if status == 400 and error.get("type") == "InvalidInput":
        raise InputError(f"The server refused its input, with {words}.")
    if status == 500 and path in ("Evaluate", "Gradient", "ApplyJacobian"):
        raise SolveFailed(f"The server's model failed, with {words}.")
    return words
