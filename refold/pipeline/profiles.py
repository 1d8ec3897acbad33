"""Run profiles: the named settings in the `refold.yaml` beside a pipeline or in a folder above it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import replace
from pydantic import ConfigDict, Field, PositiveInt

from avpath.errors import did_you_mean
from refold.errors import PipelineError, mistake, mistakes_under
from refold.pipeline.model import Settings
from refold.pipeline.validation import Mistakes
from refold.plugins import registry
from refold.plugins.component import Component
from refold.plugins.engine import Engine
from refold.plugins.validation import validate

PROFILES_FILE = "refold.yaml"
DEFAULT_PROFILE = "local"


class ProfileSettings(Component):
    """A run profile. The keys that are not its own are the settings of its engine."""

    model_config = ConfigDict(extra="allow")

    engine: Any = Field(default="local", description="The engine's name, such as `local` or `spark`.")
    description: str | None = Field(default=None, description="What the profile is for.")
    parameters: Settings = Field(default={}, description="Values for the parameters of any pipeline.")
    connections: dict[str, Settings] = Field(
        default={}, description="Settings by the name that stands as the host in a URL, or by URL scheme."
    )


class Retention(Component):
    """What the run history keeps of each pipeline. By default, every run."""

    keep_days: PositiveInt | None = Field(
        default=None, le=100_000, description="Remove runs older than this."
    )
    keep_runs: PositiveInt | None = Field(default=None, description="Remove all but this many latest runs.")


class ProfilesFile(Component):
    history: Retention | None = Field(default=None, description="`keep_days` and `keep_runs`.")
    profiles: dict[str, Settings] = Field(default={}, description="Run profiles by name.")


class Profile(Struct, frozen=True):
    name: str
    engine_name: str
    engine: "Engine[Any]"
    parameters: Mapping[str, Any] = {}
    connections: Mapping[str, Mapping[str, Any]] = {}
    description: str | None = None
    retention: Retention | None = None


def find_profiles_file(folder: Path) -> Path | None:
    candidates = (parent / PROFILES_FILE for parent in (folder.absolute(), *folder.absolute().parents))
    return next((path for path in candidates if path.is_file()), None)


def builtin_profile() -> Profile:
    return profile_of(DEFAULT_PROFILE, ProfileSettings())


def load_profile(folder: Path, name: str | None = None) -> Profile:
    return load_profiles(folder, name or DEFAULT_PROFILE)[0]


def load_profiles(folder: Path, only: str | None = None) -> list[Profile]:
    """Every profile, or `only` that one, so that another one's engine need not be installed."""
    path = find_profiles_file(folder)
    if path is None:
        return _profiles({}, only, f"no {PROFILES_FILE} was found in or above {folder.absolute()}")
    from refold.pipeline.yaml_text import read_document

    document = read_document(path)
    try:
        file = validate(ProfilesFile, document.data or {})
        profiles = _profiles(file.profiles, only, f"{path} does not have it")
        return [replace(profile, retention=file.history) for profile in profiles]
    except PipelineError as error:
        raise document.error(error.mistakes) from None


def _profiles(declared: Mapping[str, Any], only: str | None, why_missing: str) -> list[Profile]:
    declared = {DEFAULT_PROFILE: {}, **declared}
    if only is not None and only not in declared:
        raise mistake(f"unknown profile {only!r}: {why_missing}", hint=did_you_mean(only, declared))
    profiles, mistakes = [], Mistakes()
    for name in [only] if only else declared:
        with mistakes.under("profiles", name):
            profiles.append(profile_of(name, validate(ProfileSettings, declared[name])))
    if mistakes:
        raise PipelineError(mistakes)
    return profiles


def profile_of(name: str, settings: ProfileSettings) -> Profile:
    if not isinstance(settings.engine, str):
        raise mistake("expected the engine's name", "engine", hint="its settings stand beside `engine`")
    with mistakes_under("engine"):
        model = registry.load("engines", settings.engine)
    engine = validate(model, settings.model_extra)
    return Profile(
        name, settings.engine, engine, settings.parameters, settings.connections, settings.description
    )
