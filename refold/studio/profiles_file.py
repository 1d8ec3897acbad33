"""Changes to `refold.yaml`, one profile or connection at a time."""

import json
import os
import re
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from refold.errors import mistake
from refold.pipeline.profiles import PROFILES_FILE, ProfileSettings, find_profiles_file, profile_of
from refold.plugins.validation import validate
from refold.studio import connections
from refold.studio.edits import Data, Settings
from refold.studio.workspace import Workspace
from refold.studio.yaml_pairing import editable, rename_key
from refold.studio.yaml_rewrite import parsed, rewrite

_REFERENCE = re.compile(r"\$\{env:([^}]*)\}")


class ProfileChange(BaseModel):
    """New settings for a profile, or with a `kind`, for a connection of it. Without settings it goes."""

    profile: str = ""  # that holds the connection
    kind: str | None = None
    old_name: str | None = None
    name: str = ""
    settings: Settings | None = None


class ProfilesFile(Workspace):
    """Saves `refold.yaml` as a pipeline is saved, and no other file."""

    def pipeline_file(self, file: str) -> Path:
        """The one that serves the pipeline at `file`, or else a new one for the whole folder."""
        found = find_profiles_file(super().pipeline_file(file).parent)
        return self.inside(str(found or PROFILES_FILE))

    def profiles(self, file: str) -> tuple[dict[str, Data], str, str]:
        """With the file's text and version."""
        text, version = self._text(file)
        data = editable(parsed(text, PROFILES_FILE).data or {})
        declared = _below(data, "profiles")
        return {name: _below(declared, name) for name in declared}, text, version

    def change(self, file: str, change: ProfileChange, version: str) -> str | None:
        """Gives a remark, if more changed than was asked for."""
        text, _ = self._text(file)
        document = parsed(text, PROFILES_FILE)
        data = editable(document.data or {})
        holder = _below(data, "profiles")
        if change.kind:
            holder = _below(_below(holder, change.profile), "connections")
        if change.settings is None:
            holder.pop(change.old_name or "", None)
        else:
            _check(change, change.settings, holder, text)
            _put(holder, change.old_name, change.name, change.settings)
        rewritten = rewrite(document, data)
        self.save(file, rewritten.text, version)
        return rewritten.remark

    def _text(self, file: str) -> tuple[str, str]:
        return self.read(file) if self.version(file) else ("", "")


def _check(change: ProfileChange, settings: Data, holder: Data, text: str) -> None:
    if not re.fullmatch(r"[^\s/?#]+", change.name):
        raise mistake("a name cannot be empty, or hold a space, /, ? or #")
    if change.name != change.old_name and change.name in holder:
        raise mistake(f"the name {change.name} is taken")
    for key, value in settings.items():
        for name in set(_REFERENCE.findall(json.dumps(value))).difference(
            os.environ, _REFERENCE.findall(text)
        ):
            if not re.fullmatch(r"[A-Z_][A-Z0-9_]*", name):  # it may be the secret itself
                raise mistake("give the name of an environment variable, such as MY_SECRET", key)
    if change.kind:
        connections.checked(change.kind, change.name, settings)
    else:
        profile_of(change.name, validate(ProfileSettings, settings))


def _below(data: Any, key: str) -> Data:
    if not isinstance(data, dict) or not isinstance(below := data.get(key) or {}, dict):
        raise mistake(f"in {PROFILES_FILE}, `{key}` must be a mapping of `key: value` lines")
    data[key] = below
    return below


def _put(holder: Data, old_name: str | None, name: str, settings: Data) -> None:
    """A renamed entry keeps its place, and a profile the connections that its form does not hold."""
    rename_key(holder, old_name, name)
    old = holder.get(name) or {}
    kept = {key: settings.get(key, old[key]) for key in old if key in settings or key == "connections"}
    holder[name] = kept | settings
