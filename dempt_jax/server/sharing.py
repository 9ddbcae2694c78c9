"""Lets many threads translate with one back end, so that their sentences share its searches."""

import collections
import threading
from collections.abc import Collection, Sequence
from typing import Any

from dempt_jax.backends.interface import Answer, Backend, BackendError, ModelBackend, Reply, Request
from dempt_jax.reporting import log
from dempt_jax.text.languages import Languages

#: The most sentences of one session whose alternatives are searched at a time.
_MOST_WITH_ALTERNATIVES = 4
#: A session with at most this many sentences to go is short. Others are likely to follow it, so
#: long ones keep few rows for this many steps after it.
_SHORT, _STEPS_AFTER_SHORT = 2, 8


class Cancelled(Exception):
    """Ends the work of a session that was closed, or whose back end has stopped."""


class Session(Backend):
    """One thread's use of a `SharedBackend`. Any thread may `close` it."""

    def __init__(self, shared: "SharedBackend") -> None:
        self.abilities, self.search = shared.backend.abilities, shared.backend.search
        self._shared = shared
        #: Requests go from here to `waiting` together, so that they are encoded together.
        self._submitted: list[Request] = []
        # The shared back end's lock guards the rest.
        self.waiting = collections.deque[Request]()
        self.running: set[Request] = set()
        self.withdrawn: set[Request] = set()
        self.answers: list[Answer] = []
        self.closed = False
        self.ready = threading.Condition(shared.lock)

    def identity(self, languages: Languages) -> Any:
        return self._shared.backend.identity(languages)

    def submit(self, request: Request) -> None:
        self._submitted.append(request)

    def poll(self) -> list[Answer]:
        with self.ready:
            for request in self._submitted:  # A retry has waited once already.
                (self.waiting.appendleft if request.retry else self.waiting.append)(request)
            self._submitted = []
            self._shared.notice(self)
            self.ready.wait_for(lambda: self.answers or self.closed)
            if self.closed:
                raise Cancelled
            answers, self.answers = self.answers, []
        return answers

    def cancel(self, requests: Collection[Request]) -> None:
        self._submitted = [request for request in self._submitted if request not in requests]
        with self.ready:
            self.waiting = collections.deque(r for r in self.waiting if r not in requests)
            self.answers = [answer for answer in self.answers if answer[0] not in requests]
            self.withdrawn |= self.running & {*requests}
            self.running -= self.withdrawn
            self._shared.notice(self)

    def close(self) -> None:
        """Frees the session's rows. Its thread gets `Cancelled`, if it still waits for answers."""
        with self.ready:
            self.closed = True
            self.ready.notify()
            self._shared.notice(self)


class SharedBackend:
    """Feeds a back end from all sessions. A free row goes to the session that has fewest."""

    def __init__(self, backend: ModelBackend) -> None:
        self.backend, self.lock = backend, threading.Lock()
        self._changed = threading.Condition(self.lock)
        #: The sessions that have something waiting or running, oldest first.
        self._sessions: dict[Session, None] = {}
        self._owners: dict[Request, Session] = {}
        self._stopped, self._steps_since_short = False, _STEPS_AFTER_SHORT

    @property
    def running(self) -> int:
        return len(self._owners)

    @property
    def waiting(self) -> int:
        with self.lock:
            return sum(len(session.waiting) for session in self._sessions)

    def notice(self, session: Session) -> None:
        """Has the back end's thread look at a session. The caller holds the lock."""
        session.closed |= self._stopped
        self._sessions[session] = None
        self._changed.notify()

    def run(self) -> None:
        """Translates until `stop`. However it ends, no session is left waiting."""
        try:
            while self._feed():
                self._deliver(self.backend.poll() if self._owners else [])
        finally:
            self.stop()

    def stop(self) -> None:
        with self.lock:
            self._stopped = True
            self._changed.notify()
            for session in self._sessions:
                session.closed = True
                session.ready.notify()

    def _feed(self) -> bool:
        """Waits for work, withdraws and submits requests, and returns whether to go on."""
        with self.lock:
            self._changed.wait_for(lambda: self._sessions or self._stopped)
            gone: set[Request] = set()
            for session in self._sessions:
                gone |= session.withdrawn
                session.withdrawn.clear()
                if session.closed:  # It is emptied, as a second `close` brings it back here.
                    gone |= session.running
                    session.running.clear()
                    session.waiting.clear()
            self._sessions = {s: None for s in self._sessions if s.waiting or s.running}
        if gone := gone & self._owners.keys():
            self._owners = {r: session for r, session in self._owners.items() if r not in gone}
            self.backend.cancel(gone)
        with self.lock:
            self._admit()
            return not self._stopped

    def _admit(self) -> None:
        has_short = any(len(s.waiting) + len(s.running) <= _SHORT for s in self._sessions)
        self._steps_since_short = 0 if has_short else self._steps_since_short + 1
        gives_way = self._steps_since_short < _STEPS_AFTER_SHORT
        directions = {session.waiting[0].languages for session in self._sessions if session.waiting}
        at_first = {languages: self.backend.capacity(languages) for languages in directions}

        def may_start(session: Session) -> bool:
            if not session.waiting:
                return False
            if (request := session.waiting[0]).alternatives:
                return len(session.running) < _MOST_WITH_ALTERNATIVES
            # A long document refills several rows at once. That encodes faster, and leaves rows
            # free for the requests that come meanwhile.
            total, free, beside_short = at_first[request.languages]
            most = beside_short if gives_way else 2 * total
            is_due = not session.running or (
                free >= max(total // 4, 1) and len(session.running) < most
            )
            return bool(request.retry) or (
                is_due and self.backend.capacity(request.languages).free > 0
            )

        while ready := list(filter(may_start, self._sessions)):
            session = min(ready, key=lambda own: len(own.running))
            session.running.add(request := session.waiting.popleft())
            self._owners[request] = session
            try:
                self.backend.submit(request)
            except Exception:  # One request's text must not end the work of all others.
                log.exception("A sentence could not be submitted.")
                self._hand_over(request, BackendError("The server failed. Its log has the cause."))

    def _deliver(self, answers: Sequence[Answer]) -> None:
        with self.lock:
            for request, reply in answers:
                self._hand_over(request, reply)

    def _hand_over(self, request: Request, reply: Reply | BackendError) -> None:
        """Gives an answer to its session, if that still wants it. The caller holds the lock."""
        if request in (session := self._owners.pop(request)).running:
            session.running.remove(request)
            session.answers.append((request, reply))
            session.ready.notify()
