"""A model behind an OpenAI-compatible chat endpoint."""

import logging
import os
from collections.abc import Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from functools import cached_property
from typing import Any
from urllib.parse import urlsplit

from pydantic import Field, field_validator

from robustqa.errors import ModelError, first_line
from robustqa.hashing import digest
from robustqa.models.answers import written_scores
from robustqa.models.base import Query, QueryError, Runtime, Scorer, Scores, values_of
from robustqa.models.chat import Asking, check_question_template

logger = logging.getLogger(__name__)

KEY_VARIABLE = "OPENAI_API_KEY"


class Endpoint(Asking):
    """A model behind an OpenAI-compatible chat endpoint writes its answer."""

    keyword = "api"
    target: str = Field(description="the model's name at the endpoint")
    url: str = Field(description="the base address, which usually ends in /v1")
    revision: str | None = Field(default=None, description="your name for this version; lets runs share its answers")
    key_env: str = Field(default=KEY_VARIABLE, description="the environment variable that holds the key")
    concurrency: int = Field(default=4, ge=1, le=256, description="requests at once")
    retries: int = Field(default=6, ge=0, description="further tries of a request that failed")
    timeout: float = Field(default=120, gt=0, description="seconds to wait for a reply")

    @field_validator("url")
    @classmethod
    def _check_url(cls, url: str) -> str:
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise ValueError("it must start with http:// or https://")
        if "@" in parts.netloc or parts.query:
            raise ValueError("it is stored with the results, so it may hold no password or query; see key_env")
        return url.rstrip("/").removesuffix("/chat/completions")

    @field_validator("template")
    @classmethod
    def _check_template(cls, template: str) -> str:
        check_question_template(template)
        return template

    def scorer(self, runtime: Runtime) -> Scorer:
        return EndpointScorer(self)


class EndpointScorer(Scorer):
    repeatable = False
    scale = "vote"

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint, self.revision = endpoint, endpoint.revision
        settings = endpoint.model_dump(exclude={"name", "examples", "key_env", "concurrency", "retries", "timeout"})
        self._identity = digest(endpoint.scorer_version, settings, [item.content_hash for item in endpoint.shown])
        self.fingerprint = self._identity if endpoint.revision else None
        self.queries_per_batch = 8 * endpoint.concurrency
        self._options: dict[str, Any] = {"temperature": 0, "max_tokens": endpoint.max_new_tokens}
        self._ran_out = False

    @property
    def resume_key(self) -> str:
        return self._identity

    @cached_property
    def _client(self) -> Any:
        try:
            import openai
        except ImportError:
            raise ModelError("api: needs the openai client: pip install 'robustqa[api]'") from None
        endpoint = self._endpoint
        key = os.environ.get(endpoint.key_env, "").strip()
        if not key and endpoint.key_env != KEY_VARIABLE:
            raise ModelError("the environment variable that key_env names is not set")
        return openai.OpenAI(
            base_url=endpoint.url, api_key=key or "no-key", max_retries=endpoint.retries, timeout=endpoint.timeout
        )

    def _messages(self, query: Query) -> list[dict[str, str]]:
        return [{"role": message.role, "content": message.text} for message in self._endpoint.messages(query)]

    def _request(self, query: Query) -> Any:
        from openai import BadRequestError

        options = self._options
        while True:
            try:
                reply = self._client.chat.completions.create(
                    model=self._endpoint.target, messages=self._messages(query), **options
                )
            except BadRequestError as error:
                # Reasoning models refuse a temperature, and have another name for the length.
                if error.param not in options:
                    raise
                renamed = {"max_completion_tokens": options["max_tokens"]} if error.param == "max_tokens" else {}
                options = {name: value for name, value in options.items() if name != error.param} | renamed
            else:
                self._options = options
                return reply

    def _ask(self, query: Query) -> Scores:
        reply = self._request(query)
        try:
            choice = reply.choices[0]
            text = choice.message.content or getattr(choice.message, "refusal", None) or ""
        except (AttributeError, LookupError, TypeError):
            raise ModelError("its reply is not a chat completion") from None
        if choice.finish_reason in ("error", "abort") or getattr(choice, "error", None):
            raise ModelError("it reported a failure in place of an answer")  # gateways do, under status 200
        scores = written_scores(self._without_key(text), query.options)
        if choice.finish_reason == "length" and values_of(scores) is None and not self._ran_out:
            self._ran_out = True
            logger.warning("a reply was cut off before it named an option; consider a larger max_new_tokens")
        return scores

    def _without_key(self, text: str) -> str:
        """Servers quote a wrong key in their errors. A stand-in such as "x" is no secret, and may be a word."""
        key: str = self._client.api_key
        return text.replace(key, "[key]") if len(key) >= 8 else text

    def score(self, queries: Sequence[Query]) -> list[Scores]:
        _ = self._client  # made before the threads start
        pool = ThreadPoolExecutor(self._endpoint.concurrency)
        try:
            futures = {query: pool.submit(self._ask, query) for query in queries}
            wait(futures.values(), return_when=FIRST_EXCEPTION)
        finally:
            pool.shutdown(cancel_futures=True)
        ended = {query: future for query, future in futures.items() if not future.cancelled()}
        done = {query: future.result() for query, future in ended.items() if future.exception() is None}
        for query, future in ended.items():
            if error := future.exception():
                cause = first_line(error) + (f" ({first_line(error.__cause__)})" if error.__cause__ else "")
                cause = f"no reply from {self._endpoint.url}: {self._without_key(cause)[:300]}"
                raise QueryError(query, str(error) if isinstance(error, QueryError) else cause, done)
        return [done[query] for query in queries]

    def show_input(self, query: Query) -> list[str]:
        return [f"{message['role']}: {message['content']!r}" for message in self._messages(query)]
