"""Lets many threads translate with one engine, so that their sentences share its searches."""

import collections
import threading
from collections.abc import Sequence
from dataclasses import replace

from dempt_jax.data.examples import Example
from dempt_jax.decoding.engine import Searcher
from dempt_jax.decoding.scheduler import Finished, Request
from dempt_jax.decoding.terms import Term
from dempt_jax.decoding.warm import WarmEngine

#: The most sentences of one session whose candidates are searched at a time.
_CANDIDATE_ROWS = 4
#: A session with at most this many sentences to go is short. Others are likely to follow it, so
#: long ones keep few rows for this many steps after it.
_SHORT, _STEPS_AFTER_SHORT = 2, 8
#: Programs that two threads start on several devices at once may wait for each other for ever.
_DEVICES = threading.Lock()


class Cancelled(Exception):
    """Ends the work of a session that was closed, or whose engine has stopped."""


class Session(Searcher):
    """One thread's use of a `SharedEngine`. Any thread may `close` it.

    With `candidates`, each sentence gets the second search, which keeps several hypotheses.
    """

    def __init__(self, shared: "SharedEngine", candidates: int | None = None) -> None:
        self.model, self.config = shared.engine.model, shared.engine.config
        self.config = replace(self.config, nbest=candidates)
        self._shared, self._pending = shared, 0
        #: Requests go from here to `waiting` together, so that they are encoded together.
        self._submitted: list[tuple[Request, bool]] = []
        # The shared engine's lock guards the rest. The flag asks for the second search.
        self.waiting = collections.deque[tuple[Request, bool]]()
        self.running: set[Request] = set()
        self.finished: list[Finished] = []
        self.closed = False
        self.ready = threading.Condition(shared.lock)

    @property
    def pending(self) -> int:
        return self._pending

    def submit(self, example: Example, terms: Sequence[Term] = (), again: bool = False) -> Request:
        request = WarmEngine.within_limits(Request(example, terms))
        self._submitted.append((request, bool(terms or again or self.config.nbest)))
        self._pending += 1
        return request

    def step(self) -> list[Finished]:
        with self.ready:
            for request, again in self._submitted:  # A second search has waited once already.
                add = self.waiting.appendleft if again else self.waiting.append
                add((request, again))
            self._submitted = []
            self._shared.notice(self)
            self.ready.wait_for(lambda: self.finished or self.closed)
            if self.closed:
                raise Cancelled
            finished, self.finished = self.finished, []
        self._pending -= len(finished)
        return finished

    def close(self) -> None:
        """Frees the session's rows. Its thread gets `Cancelled`, if it still waits for results."""
        with self.ready:
            self.closed = True
            self.ready.notify()
            self._shared.notice(self)


class SharedEngine:
    """Feeds an engine from all sessions. A free row goes to the session that has fewest."""

    def __init__(self, engine: WarmEngine) -> None:
        self.engine, self.lock = engine, threading.Lock()
        self._changed = threading.Condition(self.lock)
        #: The sessions that have something waiting or running, oldest first.
        self._sessions: dict[Session, None] = {}
        self._owners: dict[Request, Session] = {}
        self._stopped, self._steps_since_short = False, _STEPS_AFTER_SHORT

    @property
    def waiting(self) -> int:
        with self.lock:
            return sum(len(session.waiting) for session in self._sessions)

    def notice(self, session: Session) -> None:
        """Has the engine's thread look at a session. The caller holds the lock."""
        session.closed |= self._stopped
        self._sessions[session] = None
        self._changed.notify()

    def warm_up(self) -> None:
        with _DEVICES:
            self.engine.warm_up()

    def run(self) -> None:
        """Searches until `stop`. However it ends, no session is left waiting."""
        try:
            while self._feed():
                with _DEVICES:
                    finished = self.engine.step() if self.engine.pending else []
                self._deliver(finished)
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
            gone: list[Request] = []
            for session in self._sessions:
                if session.closed:  # It is emptied, as a second `close` brings it back here.
                    gone.extend(session.running)
                    session.running.clear()
                    session.waiting.clear()
            self._sessions = {s: None for s in self._sessions if s.waiting or s.running}
        for request in gone:
            del self._owners[request]
        with _DEVICES:
            self.engine.cancel(gone)
        with self.lock:
            self._admit()
            return not self._stopped

    def _admit(self) -> None:
        engine = self.engine
        # A long document refills several rows at once. That encodes faster, and leaves rows free
        # for the requests that come meanwhile.
        has_room = engine.free_rows >= max(engine.rows // 4, 1)
        has_short = any(len(s.waiting) + len(s.running) <= _SHORT for s in self._sessions)
        self._steps_since_short = 0 if has_short else self._steps_since_short + 1
        gives_way = self._steps_since_short < _STEPS_AFTER_SHORT
        most = engine.rows_beside_short if gives_way else 2 * engine.rows

        def may_start(session: Session) -> bool:
            if not session.waiting:
                return False
            if session.config.nbest:
                return len(session.running) < _CANDIDATE_ROWS
            _, again = session.waiting[0]
            is_due = not session.running or (has_room and len(session.running) < most)
            return again or (engine.free_rows > 0 and is_due)

        while ready := list(filter(may_start, self._sessions)):
            session = min(ready, key=lambda own: len(own.running))
            request, again = session.waiting.popleft()
            session.running.add(request)
            self._owners[request] = session
            engine.submit(request, again)

    def _deliver(self, finished: Sequence[Finished]) -> None:
        with self.lock:
            for request, hypotheses in finished:
                session = self._owners.pop(request)
                session.running.remove(request)
                session.finished.append((request, hypotheses))
                session.ready.notify()
