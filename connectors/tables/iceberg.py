"""Apache Iceberg tables, in any catalog that pyiceberg knows, or in one in a local folder."""

import json
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, Self

import pyarrow as pa
from pydantic import ConfigDict, Field, model_validator
from pyiceberg import exceptions
from pyiceberg.catalog import Catalog, load_catalog
from pyiceberg.expressions import AlwaysTrue, GreaterThanOrEqual, IsNull
from pyiceberg.manifest import DataFileContent, FileFormat
from pyiceberg.table import DataScan, Table
from pyiceberg.transforms import IdentityTransform

from avpath.errors import did_you_mean
from refold.base.redaction import holds_credentials, is_secret_name
from refold.errors import RunError, mistake
from refold.files.source import located
from refold.plugins.component import Component, Secret, reveal
from refold.plugins.endpoint import Context, Endpoint
from refold.plugins.source import Source, SourceSplit
from refold.schemas.nesting import rebuilt
from refold.storage.location import path_below
from refold.storage.urls import scheme_of

from ..files.s3 import S3
from . import _iceberg_files
from ._lake import Lake, Since, Version, s3_settings
from ._lake_reading import LakeReader

# A snapshot's note of the string fields that stand in for null-typed ones. Another writer's snapshot ends it.
UNTYPED = "refold.untyped"
_CATALOG_FILE, _DEFAULT = "catalog.db", "default"


class IcebergKeys(Endpoint):
    table: str = Field(description="As `namespace.name`. A bare name is in the namespace `default`.")


class CatalogSettings(Component):
    """A pyiceberg catalog. It takes any of pyiceberg's properties."""

    model_config = ConfigDict(extra="allow")

    uri: str | None = Field(default=None, description="The catalog's address.")
    warehouse: str | None = Field(default=None, description="Where new tables go.")
    type: str | None = Field(default=None, description="Such as `rest` or `glue`. By default, from `uri`.")
    credential: Secret | None = Field(default=None, description="For OAuth, `id:secret`, as `${env:NAME}`.")
    token: Secret | None = Field(default=None, description="A bearer token, as `${env:NAME}`.")

    @model_validator(mode="after")
    def _holds_no_secret(self) -> Self:
        for name, value in self:
            if value and _is_secret(name, str(value)) and "${env:" not in str(value):
                raise ValueError(f"{name} holds a secret, so write it as ${{env:NAME}}")
        return self


class IcebergSource(IcebergKeys, Source):
    """The current snapshot of an Iceberg table."""

    connection_model = CatalogSettings

    @classmethod
    def tables(cls, path: str, context: Context) -> list[str]:
        lake = IcebergLake(cls(path=path, table=_DEFAULT), context)
        with lake.explaining("list"):
            return lake.names()

    def open(self, context: Context, declared: pa.Schema | None) -> LakeReader:
        return LakeReader(IcebergLake(self, context), declared)


class IcebergLake(Lake):
    conflicts = (
        exceptions.CommitFailedException,
        exceptions.ValidationException,
        exceptions.TableAlreadyExistsError,
    )

    def __init__(self, keys: IcebergKeys, context: Context) -> None:
        self.identifier = tuple(keys.table.split(".")) if "." in keys.table else (_DEFAULT, keys.table)
        if not all(re.fullmatch(r"[^/\\\0?#]+", part) for part in self.identifier):
            raise mistake("a table is named `namespace.name`, without / \\ ? or #", "table")
        is_url, self._context = scheme_of(keys.path) == "iceberg", context
        self._name = keys.path.partition("://")[2].rstrip("/") if is_url else keys.path
        settings = context.connection(keys.path) if is_url and not self._name.startswith("/") else {}
        self._settings = {name: str(value) for name, value in settings.items()}
        self.folder: str | None = None
        if is_url and ".." in self._name.split("/"):
            raise mistake("the URL cannot hold `..`", "path", hint="write a path, and `format: iceberg`")
        if not self._settings:
            location = located(self._name, context, "path")
            if not location.is_local:
                hint = "write `iceberg://NAME`, and give the connection NAME a `uri` and a `warehouse`"
                raise mistake("an Iceberg table outside a local folder needs a catalog", "path", hint=hint)
            self.folder = location.path
        elif "/" in self._name:
            raise mistake("the URL names just a connection", "path", hint="the namespace goes in `table`")
        for name, value in self._settings.items():
            if _is_secret(name, value) and "${env:" not in value:
                hint = "a secret is written as ${env:NAME}, so that it stays out of files and logs"
                raise mistake(f"connection {self._name!r}: {name} holds a secret", "path", hint=hint)

    def __str__(self) -> str:
        return f"{self.folder or f'iceberg://{self._name}'}, table {'.'.join(self.identifier)}"

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "catalog"}

    @cached_property
    def catalog(self) -> Catalog:
        if self.folder is None:
            return load_catalog(self._name, **self._properties())
        from pyiceberg.catalog.sql import SqlCatalog
        from sqlalchemy import URL

        os.makedirs(self.folder, exist_ok=True)
        uri = URL.create("sqlite", database=os.path.join(self.folder, _CATALOG_FILE)).render_as_string()
        return SqlCatalog(_DEFAULT, uri=uri, warehouse=self.folder)

    def load(self) -> "IcebergVersion | None":
        table = self.open()
        return None if table is None else IcebergVersion(self, table)

    def open(self) -> Table | None:
        try:
            return self.catalog.load_table(self.identifier) if self._has_catalog() else None
        except (exceptions.NoSuchTableError, exceptions.NoSuchNamespaceError):
            return None

    def names(self) -> list[str]:
        namespaces = self.catalog.list_namespaces() if self._has_catalog() else []
        return sorted(".".join(name) for each in namespaces for name in self.catalog.list_tables(each))

    def names_beside(self) -> list[str]:
        namespace = self.identifier[:-1]
        if not self._has_catalog() or not self.catalog.namespace_exists(namespace):
            return []
        return [identifier[-1] for identifier in self.catalog.list_tables(namespace)]

    def missing(self) -> str:
        if not self._has_catalog():
            return f"the folder has no {_CATALOG_FILE}\n  any other catalog needs a profile's connection"
        names = self.names_beside()
        return super().missing() + (f"\n  {did_you_mean(self.identifier[-1], names)}" if names else "")

    def secrets(self) -> Iterable[str]:
        references = re.findall(
            r"\$\{env:(\w+)\}", " ".join(v for k, v in self._settings.items() if k != "warehouse")
        )
        s3 = [value for name, value in self._s3().items() if is_secret_name(name)]
        return [*(os.environ.get(name, "") for name in references), *s3]

    def refuse_outside(self, path: str) -> None:
        """Paths are absolute, so the copy of a folder would read and change the original's tables."""
        local = os.path.realpath(path.removeprefix("file://"))
        if self.folder and (
            scheme_of(path) != "file" or not path_below(os.path.realpath(self.folder), local)
        ):
            raise RunError(
                f"{self} lies at {path}, outside the catalog's folder\n"
                "  move the folder back, or name the catalog in a connection"
            )

    def _has_catalog(self) -> bool:
        return self.folder is None or os.path.exists(os.path.join(self.folder, _CATALOG_FILE))

    def _properties(self) -> dict[str, str]:
        return self._s3() | {name: reveal(value) for name, value in self._settings.items()}

    def _s3(self) -> dict[str, str]:
        """The profile's connection to the warehouse's bucket."""
        warehouse = reveal(self._settings.get("warehouse", ""))
        if scheme_of(warehouse) != "s3" or not isinstance(
            s3 := located(warehouse, self._context).connector, S3
        ):
            return {}
        settings = s3_settings(s3) | ({"anonymous": "true"} if s3.anonymous else {})
        return {f"s3.{name}": value for name, value in settings.items()}


class IcebergVersion(Version):
    def __init__(self, lake: IcebergLake, table: Table) -> None:
        self.lake, self.table, self._metadata = lake, table, table.metadata
        for setting in ("write.data.path", "write.metadata.path"):
            lake.refuse_outside(table.properties.get(setting, table.location()))
        lake.refuse_outside(table.location())
        self.schema = _iceberg_files.arrow_schema(table.schema())
        self.stamp = (
            str(table.metadata.table_uuid),
            table.metadata.current_snapshot_id,
            table.schema().schema_id,
        )
        self.partition_by = [
            name if isinstance(field.transform, IdentityTransform) else f"{field.transform}({name})"
            for field in table.spec().fields
            if (name := table.schema().find_column_name(field.source_id))
        ]

    @cached_property
    def table(self) -> Table:
        return self.lake.catalog.load_table(self.lake.identifier)

    @cached_property
    def known_schema(self) -> pa.Schema:
        snapshot = self._metadata.current_snapshot()
        parent, routes = json.loads(
            (snapshot and snapshot.summary and snapshot.summary[UNTYPED]) or "[0, []]"
        )
        if snapshot is None or parent != snapshot.parent_snapshot_id:  # it has passed another commit
            return self.schema
        return rebuilt(
            self.schema, lambda field, route: field.with_type(pa.null()) if list(route) in routes else field
        )

    def splits(self, since: Since | None = None) -> list[SourceSplit]:
        added = self._sequence_numbers()
        wanted: Any = AlwaysTrue()
        if since and "." not in since[0]:
            at_least: Any = GreaterThanOrEqual  # their constructors are typed as pydantic's
            is_null: Any = IsNull
            wanted = at_least(since[0], since[1].as_py()) | is_null(since[0])
        tasks = list(DataScan(self._metadata, self.table.io, wanted).plan_files())
        tasks.sort(key=lambda task: added[task.file.file_path])
        for task in tasks:
            for file in (task.file, *task.delete_files):
                self.lake.refuse_outside(file.file_path)
                if file.file_format != FileFormat.PARQUET:
                    kind = file.file_format.name
                    raise self.lake.lacks("deletion vectors" if kind == "PUFFIN" else f"data files in {kind}")
        return [SourceSplit(0, task.file.file_size_in_bytes, task) for task in tasks]

    def batches(self, split: SourceSplit, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        return _iceberg_files.read(self.table.io, self._metadata, split.detail, columns)

    def file(self, split: SourceSplit) -> Any:
        return split.detail.file

    def _sequence_numbers(self) -> dict[str, int]:
        snapshot, numbers = self._metadata.current_snapshot(), {}
        for manifest in snapshot.manifests(self.table.io) if snapshot else ():
            for entry in manifest.fetch_manifest_entry(self.table.io):
                if entry.data_file.content == DataFileContent.EQUALITY_DELETES:
                    raise self.lake.lacks("equality deletes")
                numbers[entry.data_file.file_path] = entry.sequence_number or 0
        return numbers


def _is_secret(name: str, value: str) -> bool:
    name = re.sub(r"[.-]", "_", name)
    return holds_credentials(value) or (
        is_secret_name(name) and not name.endswith(("_id", "_uri", "_enabled"))
    )
