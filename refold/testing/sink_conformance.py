"""The tests that every sink must pass. Subclass `SinkConformance` in a pytest file, with `to` and `ids`."""

import json
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

import pytest

from refold.api import Pipeline
from refold.errors import RunError
from refold.plugins import registry
from refold.plugins.sink import Table, TableOutput


class _Killed(BaseException):
    pass


class SinkConformance:
    merges = False  # whether it has `mode: merge`, and the subclass has `records`

    def to(self, folder: Path, name: str) -> dict[str, Any]:
        """A destination's settings. Each `folder`, which is the pipeline's, and `name` is another place."""
        raise NotImplementedError

    def ids(self, folder: Path, name: str) -> list[int]:
        """The field `id` of what is stored there, read by other means than the sink."""
        raise NotImplementedError

    def records(self, folder: Path, name: str) -> list[dict[str, Any]]:
        """What is stored there, read by other means than the sink."""
        raise NotImplementedError

    def pipeline(self, folder: Path, ids: list[Any], mode: str, incremental: bool = False) -> Pipeline:
        """It writes two of the sink's places, a file and rejects. `ids` are a new input file."""
        (folder / "in").mkdir(parents=True, exist_ok=True)
        lines = "".join(json.dumps({"id": each}) + "\n" for each in ids)
        (file := folder / f"in/{ids[0]}.jsonl").write_text(lines + "{bad\n")
        settings = {"mode": mode} | ({"key": ".id"} if mode == "merge" else {})
        plain = {"path": "file.jsonl", "mode": "append" if mode == "merge" else mode}
        places = [self.to(folder, "a") | settings, plain, self.to(folder, "b") | settings]
        pipeline = Pipeline(folder=folder, rejects="rejects.jsonl")
        pipeline.document.data["from"] = {
            "path": "in" if incremental else str(file),
            "incremental": incremental,
        }
        pipeline.document.data["to"] = places
        return pipeline

    def stored(self, folder: Path) -> list[int]:
        ids = sorted(json.loads(line)["id"] for line in (folder / "file.jsonl").read_text().splitlines())
        assert sorted(self.ids(folder, "a")) == sorted(self.ids(folder, "b")) == ids
        return ids

    def test_append_adds_and_overwrite_replaces(self, tmp_path: Path) -> None:
        for expected in ([1, 2], [1, 1, 2, 2]):
            self.pipeline(tmp_path, [1, 2], "append").run()
            assert self.stored(tmp_path) == expected
        self.pipeline(tmp_path, [3], "overwrite").run()
        assert self.stored(tmp_path) == [3]

    @pytest.mark.parametrize("mode", ["append", "overwrite"])
    def test_a_failed_run_changes_nothing(self, tmp_path: Path, mode: str) -> None:
        def cancel(progress: Any) -> None:
            if progress.records_read:
                raise RunError("canceled")

        self.pipeline(tmp_path, [1], mode).run()
        with pytest.raises(RunError, match="canceled"):
            self.pipeline(tmp_path, [2], mode).run(on_progress=cancel)
        assert self.stored(tmp_path) == [1]

    def test_a_changed_type_is_refused_by_check_and_run(self, tmp_path: Path) -> None:
        self.pipeline(tmp_path, [1], "append").run()
        changed = self.pipeline(tmp_path, ["x"], "append")
        for call in (changed.check, changed.run):
            with pytest.raises(RunError, match="is long there"):
                call()
        assert self.stored(tmp_path) == [1]

    @pytest.mark.parametrize(("mode", "incremental"), [("append", False), ("append", True), ("merge", False)])
    def test_a_kill_at_each_point_then_a_retry(
        self, tmp_path: Path, mode: str, incremental: bool, monkeypatch: pytest.MonkeyPatch
    ) -> None:
        if mode == "merge" and not self.merges:
            pytest.skip("it has no merge")
        monkeypatch.setattr("refold.files.output.recovery.ENDING_SECONDS", 0)
        for point in count():
            self.pipeline(folder := tmp_path / str(point), [1], mode, incremental).run()
            if not _is_killed(pipeline := self.pipeline(folder, [2], mode, incremental), point):
                break
            (self.pipeline(folder, [3], "append", True) if incremental else pipeline).run()
            assert self.stored(folder) == [1, 2, 3][: 2 + incremental], point
            assert len((folder / "rejects.jsonl").read_text().splitlines()) == (3 if incremental else 1), (
                point
            )
        assert point

    def merged(self, folder: Path, rows: list[tuple[Any, ...]], **keys: Any) -> list[tuple[Any, ...]]:
        """Merges rows of `id`, `seq`, `name` and maybe `tier`, twice. A `name` of `gone` deletes."""
        if not self.merges:
            pytest.skip("it has no merge")
        names = ("id", "seq", "name", "tier")
        lines = (json.dumps(dict(zip(names, row, strict=False))) + "\n" for row in rows)
        (folder / "changes.jsonl").write_text("".join(lines))
        pipeline = Pipeline(folder=folder)
        pipeline.document.data["from"] = "changes.jsonl"
        settings = {"mode": "merge", "key": ".id", "order": ".seq", "delete": '.name === "gone"'} | keys
        pipeline.document.data["to"] = self.to(folder, "a") | {k: v for k, v in settings.items() if v}
        found = []
        for _ in range(2):
            pipeline.run()
            stored = self.records(folder, "a")
            found.append(sorted(tuple(each[name] for name in names if name in each) for each in stored))
        assert found[0] == found[1]
        return found[0]

    @pytest.mark.parametrize("key", [".id", ".id + 1", [".id", ".id > 0"]])
    def test_the_greatest_order_wins_a_merge(self, tmp_path: Path, key: Any) -> None:
        first = [(n, 5, "old") for n in range(1, 7)] + [(7, None, "old"), (8, None, "old")]
        assert self.merged(tmp_path, [*first, (1, 4, "stale"), (9, 1, "gone")], key=key) == first
        newer = [
            (1, 7, "new"),
            (1, 6, "stale"),
            (2, 5, "first"),
            (2, 5, "tie"),
            (3, 4, "stale"),
            (4, 4, "gone"),
        ]
        others = [(5, 5, "gone"), (6, None, "stale"), (7, 1, "new"), (8, None, "tie"), (9, 0, "new")]
        assert self.merged(tmp_path, newer + others, key=key) == [
            *[(1, 7, "new"), (2, 5, "tie"), (3, 5, "old"), (4, 5, "old")],
            *[(6, 5, "old"), (7, 1, "new"), (8, None, "tie"), (9, 0, "new")],
        ]

    def test_without_an_order_the_last_wins(self, tmp_path: Path) -> None:
        self.merged(tmp_path, [(1, 5, "old"), (2, 5, "old")], order=None)
        assert self.merged(tmp_path, [(1, 3, "a"), (1, 2, "b"), (2, 1, "gone")], order=None) == [(1, 2, "b")]

    def test_a_merge_orders_text_by_what_it_holds(self, tmp_path: Path) -> None:
        self.merged(tmp_path, [("a", "9", "old"), ("A", "8", "old"), ("b", "100", "old")])
        found = self.merged(tmp_path, [("a", "10", "new"), ("b", "20", "stale")])
        assert found == [("A", "8", "old"), ("a", "10", "new"), ("b", "100", "old")]

    def test_a_merge_replaces_whole_records_as_fields_come_and_go(self, tmp_path: Path) -> None:
        self.merged(tmp_path, [(1, 1, "old"), (2, 1, "old")])
        found = self.merged(tmp_path, [(2, 2, "new", 7), (3, 2, "new", 7)])
        assert found == [(1, 1, "old", None), (2, 2, "new", 7), (3, 2, "new", 7)]
        assert self.merged(tmp_path, [(2, 3, "last")]) == [found[0], (2, 3, "last", None), found[2]]

    def test_a_merge_may_delete_everything_or_change_nothing(self, tmp_path: Path) -> None:
        assert self.merged(tmp_path, [(1, 1, "gone")]) == []
        assert self.merged(tmp_path, [(1, 1, "a")]) == self.merged(tmp_path, []) == [(1, 1, "a")]
        with pytest.raises(RunError, match=r"the key \.id is null"):
            self.merged(tmp_path, [(1, 2, "b"), (None, 2, "b")])
        assert self.merged(tmp_path, [(1, 1, "gone")]) == []


def _is_killed(pipeline: Pipeline, point: int) -> bool:
    """From the change of that number on, nothing stored changes, except that locks are let go."""
    changes = count()

    def mortal(method: Callable[..., Any]) -> Callable[..., Any]:
        def call(self: Any, first: Any, *others: Any, **options: Any) -> Any:
            if not str(first).endswith((".lock", ".open")) and next(changes) >= point:
                raise _Killed
            return method(self, first, *others, **options)

        return call

    methods = [(registry.load("connectors", "file"), name) for name in ("create", "rename", "delete")]
    methods += [(kind, "commit") for kind in TableOutput.__subclasses__()]
    methods += [(kind, "forget") for kind in Table.__subclasses__()]
    with pytest.MonkeyPatch.context() as patch, suppress(_Killed):
        for kind, name in methods:
            patch.setattr(kind, name, mortal(getattr(kind, name)))
        pipeline.run()
    return next(changes) > point
