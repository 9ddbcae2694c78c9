"""Shares documents among hosts that each have a copy of the model, and gathers their results."""

import heapq
import logging
from collections.abc import Iterator, Sequence
from logging.handlers import BufferingHandler
from typing import Any

import jax
from jax.sharding import Mesh

from dempt_jax.parallel import hosts
from dempt_jax.reporting import log
from dempt_jax.text.documents import Document


class JaxHosts:
    """JAX's processes. If one mesh spans them, they run in step and each has all the documents."""

    def __init__(self, mesh: Mesh) -> None:
        self.count, self.is_leader = jax.process_count(), hosts.is_leader()
        self._shared = self.count > 1 and not mesh.is_multi_process

    def from_leader(self, value: Any) -> Any:
        """Returns the value that the first process has. It must suit JSON."""
        return hosts.gather(value)[0]

    def share(self, documents: Sequence[Document], wanted: Sequence[int]) -> set[int]:
        """Returns the numbers of the `wanted` documents that this host works on."""
        if not self._shared:
            return set(wanted)
        owners = assign([documents[d] for d in wanted], self.count)
        return {d for d, host in zip(wanted, owners, strict=True) if host == jax.process_index()}

    def gather(self, results: Iterator[Any]) -> Iterator[Any]:
        """Yields this host's `results` as they come, and then the others'. They must suit JSON.

        Only the leader prints, so it repeats the other hosts' warnings.
        """
        if not self._shared:
            yield from results
            return
        own, heard = [], BufferingHandler(1 << 60)
        heard.setLevel(logging.WARNING)
        log.addHandler(heard)
        try:
            with hosts.failing_together():
                for result in results:
                    own.append(result)
                    yield result
        finally:
            log.removeHandler(heard)
        gathered = hosts.gather([own, [record.getMessage() for record in heard.buffer]])
        del gathered[jax.process_index()]
        for theirs, warnings in gathered:
            for warning in warnings if hosts.is_leader() else ():
                log.warning(warning)
            yield from theirs


def assign(documents: Sequence[Document], count: int) -> list[int]:
    """Picks each document's host: the longest one left goes to the host with the least text."""
    sizes, owners = [sum(map(len, d)) for d in documents], [0] * len(documents)
    loads = [(0, host) for host in range(count)]
    for i in sorted(range(len(documents)), key=lambda i: -sizes[i]):
        load, owners[i] = loads[0]
        heapq.heapreplace(loads, (load + sizes[i], owners[i]))
    return owners
