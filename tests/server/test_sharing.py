"""Sessions that share one engine: however one of them ends, the others are served."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from dempt_jax.server.sharing import Cancelled, Session, SharedEngine
from tests.support.server import ScriptedEngine, until
from tests.support.tiny import examples_of


def step_after_closing(session):
    with pytest.raises(Cancelled):
        session.step()


@pytest.mark.parametrize("use_again", [Session.close, step_after_closing])
def test_a_session_that_is_used_after_its_rows_were_freed_harms_no_other(model, use_again):
    engine = ScriptedEngine(model)
    engine.gate.clear()
    shared = SharedEngine(engine)
    leaving, staying = Session(shared), Session(shared)
    first, second, *_ = examples_of(model)
    with ThreadPoolExecutor(2) as pool:
        running = pool.submit(shared.run)
        try:
            leaving.submit(first)
            waiting = pool.submit(leaving.step)
            until(lambda: engine.pending)
            leaving.close()
            assert isinstance(waiting.exception(), Cancelled)
            until(lambda: not engine.pending)

            use_again(leaving)
            engine.gate.set()
            request = staying.submit(second)
            assert [finished for finished, _ in staying.step()] == [request]
        finally:
            shared.stop()
        running.result()
    assert len(engine.ended) == 1
