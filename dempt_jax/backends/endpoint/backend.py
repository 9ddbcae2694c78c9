"""Sends requests to an endpoint, a bounded number at a time, from a thread of its own."""

import asyncio
import queue
import ssl
import threading
from collections.abc import Collection, Iterable
from concurrent.futures import Future
from dataclasses import asdict, replace
from typing import Any

import openai

from dempt_jax.backends.endpoint import conversation
from dempt_jax.backends.endpoint.settings import KEY_VARIABLE, Endpoint
from dempt_jax.backends.interface import (
    Abilities,
    Answer,
    BackendError,
    Capacity,
    Draft,
    ModelBackend,
    Reply,
    Request,
)
from dempt_jax.errors import first_line
from dempt_jax.reporting import log
from dempt_jax.text.languages import Languages

#: The client waits longer before each further try, or as long as `Retry-After` says.
_RETRIES = 6
#: How long `poll` waits, so that a server's thread soon sees new requests.
_POLL_SECONDS = 0.02
_HEADERS = "host", "accept", "content-type", "content-length", "user-agent"
_ALTERNATIVES_TEMPERATURE = 0.8
#: Part of the journal's key. Raise it when the wording of the messages changes.
_PROMPT_VERSION = 2


class EndpointBackend(ModelBackend):
    """Translates through `/chat/completions`, in any pair that the server's model knows."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint, self.languages, self.search = endpoint, endpoint.languages, endpoint.search
        self.abilities = Abilities(endpoint.context, reads_examples=True, follows_instructions=True)
        self._most_open = endpoint.search.batch_size or 1
        self._open = asyncio.Semaphore(self._most_open)
        # Neither a redirect nor a proxy of the environment may take the text elsewhere.
        transport = openai.DefaultAsyncHttpxClient(
            follow_redirects=False,
            trust_env=False,
            verify=ssl.create_default_context(),
            event_hooks={"request": [self._set_headers], "response": [self._note_delay]},
        )
        self._client = openai.AsyncOpenAI(
            base_url=endpoint.url, api_key="none", max_retries=_RETRIES, http_client=transport
        )
        self._pending: dict[Request, Future[Reply]] = {}
        self._noted: set[int] = set()
        self._ended = queue.SimpleQueue[Request]()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()

    def identity(self, languages: Languages) -> Any:
        endpoint = replace(self._endpoint, key=None, search=replace(self.search, batch_size=None))
        return {"endpoint": asdict(endpoint), "prompt": _PROMPT_VERSION}

    def submit(self, request: Request) -> None:
        self._pending[request] = asyncio.run_coroutine_threadsafe(self._reply(request), self._loop)
        self._pending[request].add_done_callback(lambda _: self._ended.put(request))

    def poll(self) -> list[Answer]:
        try:
            request = self._ended.get(timeout=_POLL_SECONDS)
        except queue.Empty:
            return []
        if not (future := self._pending.pop(request, None)):
            return []
        error = future.exception()
        return [(request, error if isinstance(error, BackendError) else future.result())]

    def cancel(self, requests: Collection[Request]) -> None:
        for request in requests:
            if future := self._pending.pop(request, None):
                future.cancel()

    def capacity(self, languages: Languages) -> Capacity:
        total = self._most_open
        return Capacity(total, total - len(self._pending), beside_short=max(total - 1, 1))

    def reach(self, texts: Iterable[str]) -> int:
        return conversation.reach(self._endpoint, texts)

    def warm_up(self, languages: Languages) -> None:
        """There is nothing to do: the server's owner keeps it warm."""

    def close(self) -> None:
        async def finish() -> None:
            await asyncio.gather(
                *asyncio.all_tasks() - {asyncio.current_task()}, return_exceptions=True
            )
            await self._client.close()

        self.cancel(list(self._pending))
        asyncio.run_coroutine_threadsafe(finish(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _set_headers(self, request: Any) -> None:
        """Drops what the client takes from `OPENAI_` variables, which are not for this server."""
        for name in [name for name in request.headers if name not in _HEADERS]:
            del request.headers[name]
        if self._endpoint.key:
            request.headers["authorization"] = f"Bearer {self._endpoint.key}"

    async def _note_delay(self, response: Any) -> None:
        """Says once for each status why the job is waiting."""
        status = response.status_code
        if (status == 429 or status >= 500) and status not in self._noted:
            self._noted.add(status)
            log.warning(
                f"The endpoint answers with status {status}. Such requests are tried again."
            )

    async def _reply(self, request: Request) -> Reply:
        """The best draft is the greedy one, and any alternatives are drawn."""
        async with self._open:
            drafts = [await self._draft(request, temperature=0)]
            for seed in range(1, request.alternatives or 1):
                drafts.append(await self._draft(request, _ALTERNATIVES_TEMPERATURE, seed=seed))
        return Reply(drafts)

    async def _draft(self, request: Request, temperature: float, **sampling: Any) -> Draft:
        messages: Any = conversation.messages(self._endpoint, request)
        try:
            completion = await self._client.chat.completions.create(
                model=self._endpoint.model,
                messages=messages,
                temperature=temperature,
                max_tokens=len(request.source.encode()) + self.search.length_margin,
                **sampling,
            )
            choice = completion.choices[0]
            text = conversation.translation_in(_text_of(choice.message.content), request)
        except openai.APIStatusError as error:
            raise self._failure(_refusal(error)) from None
        except openai.APIConnectionError as error:
            reason = first_line(error.__cause__ or error) or first_line(error)
            raise self._failure(f"does not answer ({reason}). Is it running?") from None
        except (AttributeError, LookupError, TypeError, ValueError):  # The client checks nothing.
            raise self._failure("gives no chat completion. Check its address.") from None
        return Draft(text, cut=choice.finish_reason in ("length", "content_filter"))

    def _failure(self, what: str) -> BackendError:
        """A server's own words may repeat the key."""
        message, key = f"The endpoint {self._endpoint.url} {what}", self._endpoint.key
        return BackendError((message.replace(key, "[key]") if key else message)[:600])


def _text_of(content: Any) -> str:
    """Some servers give a list of parts, among which reasoning has a type of its own."""
    if isinstance(content, list):
        return "".join(part["text"] for part in content if part["type"] == "text")
    return content or ""


def _refusal(error: openai.APIStatusError) -> str:
    status, body = error.status_code, error.body
    words = body.get("message", body) if isinstance(body, dict) else body
    if status < 400:
        advice = "No redirect is followed: give the address that it leads to."
    elif status in (401, 403):
        advice = f"Check the key in {KEY_VARIABLE}."
    elif status == 404:
        advice = "Check the address, and the model's name."
    elif wait := error.response.headers.get("retry-after"):
        advice = f"Try again later (Retry-After: {wait})."
    else:
        advice = "See the server's log."
    said = " ".join(str(words or "nothing").split())
    return f"answers with status {status}. {advice} It says: {said}"
