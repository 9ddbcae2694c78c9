"""Sessions that share one back end: however one of them ends, the others are served."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from dempt_jax.backends.interface import Place, Request, SourceBatch
from dempt_jax.server.sharing import Cancelled, Session, SharedBackend
from tests.support.server import ScriptedEngine, backend_of, until


def step_after_closing(session):
    with pytest.raises(Cancelled):
        session.poll()


@pytest.mark.parametrize("use_again", [Session.close, step_after_closing])
def test_a_session_that_is_used_after_its_rows_were_freed_harms_no_other(model, use_again):
    engine = ScriptedEngine(model)
    engine.gate.clear()
    shared = SharedBackend(backend_of(engine))
    leaving, staying = Session(shared), Session(shared)
    batch = SourceBatch([["Un.", "Deux."]])
    first, second = (Request(batch, Place(0, n), ("fr", "en")) for n in (0, 1))
    with ThreadPoolExecutor(2) as pool:
        running = pool.submit(shared.run)
        try:
            leaving.submit(first)
            waiting = pool.submit(leaving.poll)
            until(lambda: engine.pending)
            leaving.close()
            assert isinstance(waiting.exception(), Cancelled)
            until(lambda: not engine.pending)

            use_again(leaving)
            engine.gate.set()
            staying.submit(second)
            assert [answered for answered, _ in staying.poll()] == [second]
        finally:
            shared.stop()
        running.result()
    assert len(engine.ended) == 1


def test_a_sentence_that_cannot_be_submitted_fails_alone(server, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(server.engine, "submit", lambda *_: 1 / 0)
        assert server.translate("Oui.").status_code == 502
    assert server.translate("Oui.").json()["translation"] == "OUI."
