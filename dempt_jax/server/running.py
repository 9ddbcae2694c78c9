"""Runs the server until a signal, and lets it finish what it has begun."""

import os
import socket
import sys
from types import FrameType

import uvicorn

from dempt_jax.reporting import log
from dempt_jax.server.app import make_app
from dempt_jax.server.directions import Directions
from dempt_jax.server.results import Results
from dempt_jax.server.review import Review
from dempt_jax.server.service import Service
from dempt_jax.server.settings import Access, Limits
from dempt_jax.server.store import Store
from dempt_jax.server.web import Server

#: Once the jobs are done, a client that is slow to send or to read gets this long.
_CLOSING_SECONDS = 10


class Listener(uvicorn.Server):
    """Keeps answering after a signal, until the jobs have ended and their files are fetched."""

    def __init__(
        self, directions: Directions, store: Store, access: Access, limits: Limits
    ) -> None:
        service = Service(directions, limits)
        self.parts = Server(service, Review(service, store), Results(limits.max_queue), access)
        config = uvicorn.Config(
            make_app(self.parts),
            lifespan="off",
            ws="none",
            log_level="warning",
            access_log=False,  # A query may hold a key or a user's text.
            timeout_graceful_shutdown=_CLOSING_SECONDS,
        )
        super().__init__(config)

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """A second signal ends it without waiting."""
        service = self.parts.service
        self.should_exit = self.force_exit = service.draining
        service.draining = True

    async def on_tick(self, counter: int) -> bool:
        service = self.parts.service
        is_done = service.draining and not service.jobs and not self.parts.results.awaited
        return await super().on_tick(counter) or is_done or service.failure is not None

    def serve_on(self, listening: socket.socket) -> None:
        """Serves until it is told to stop. The back end's error is raised here."""
        service, drafts = self.parts.service, self.parts.review.drafts

        def when_warm() -> None:
            drafts.resume()
            log.info("Ready.")

        with service.running(when_warm):
            try:
                self.run([listening])
            finally:
                drafts.stop()
        if service.failure:
            raise service.failure
        if not service.warm.is_set():  # XLA cannot be stopped, and crashes if Python ends under it.
            sys.stderr.flush()
            os._exit(0)
