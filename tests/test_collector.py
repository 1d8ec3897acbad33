import gc
from contextlib import ExitStack

from refold.base.collector import without_collecting


def test_the_collector_comes_back_though_one_user_leaves_as_another_enters(monkeypatch):
    def look_and_let_the_first_leave():
        monkeypatch.undo()
        found = gc.isenabled()
        first.close()
        return found

    with ExitStack() as restore, ExitStack() as first:
        restore.callback(gc.enable if gc.isenabled() else gc.disable)
        gc.enable()
        first.enter_context(without_collecting())
        assert not gc.isenabled()
        monkeypatch.setattr(gc, "isenabled", look_and_let_the_first_leave)
        with without_collecting():
            pass
        assert gc.isenabled()
