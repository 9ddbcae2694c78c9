import contextlib
from dataclasses import replace

import pytest

from tests.support.page import checked_tab
from tests.support.server import ScriptedEngine, serving


@pytest.fixture
def start(model, tmp_path):
    """Starts a server over a scripted search, with one engine for each pair of `languages`."""

    def start(languages=(("fr", "en"),), context=None, warm=True, store="store.sqlite", **options):
        own = replace(model.settings.context, **{"tokens": 64} | (context or {}))
        engines = []
        for source, target in languages:
            settings = replace(model.settings, source_lang=source, target_lang=target, context=own)
            engines.append(ScriptedEngine(replace(model, settings=settings)))
        if not warm:
            engines[0].warm.clear()
        return stack.enter_context(serving(engines, tmp_path / store, wait=warm, **options))

    with contextlib.ExitStack() as stack:
        start.stop_all = stack.close
        yield start


@pytest.fixture
def server(start):
    return start()


@pytest.fixture
def tab(browser):
    with checked_tab(browser) as page:
        yield page
