"""Routes that list, change and test the profiles and connections of `refold.yaml`."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from fastapi import APIRouter

from refold.base.redaction import HIDDEN, without_secrets
from refold.errors import PipelineError, RefoldError
from refold.execution.job import collect
from refold.pipeline.profiles import DEFAULT_PROFILE, Profile, ProfileSettings, profile_of
from refold.planning.assembly import assemble
from refold.planning.plan import make_plan
from refold.plugins import registry
from refold.plugins.validation import validate
from refold.studio import connections
from refold.studio.catalog import form_schema, form_schemas
from refold.studio.profiles_file import ProfileChange, ProfilesFile
from refold.studio.samples import Samples
from refold.studio.views import mistake_view
from refold.studio.wire import to_wire
from refold.studio.workspace import Workspace
from refold.studio.yaml_anchors import inherited_keys
from refold.studio.yaml_rewrite import parsed

_ONE_RECORD = "from: {inline: [{id: 1}]}\nsteps:\n  - add: {next: .id + 1}\n"


class ProfileRequest(ProfileChange):
    file: str  # the open pipeline
    version: str = ""
    url: str = ""  # to test a connection at


def profile_routes(workspace: Workspace, samples: Samples) -> APIRouter:
    router, profiles_file = APIRouter(prefix="/profile_settings"), ProfilesFile(workspace.folder)

    @router.get("")
    def read(file: str) -> Any:
        declared, text, version = profiles_file.profiles(file)
        names = dict.fromkeys([DEFAULT_PROFILE, *declared])
        return {
            "path": workspace.shown(str(profiles_file.pipeline_file(file))),
            "version": version,
            "profiles": [_profile_view(name, declared.get(name, {}), text) for name in names],
            "common": form_schema(ProfileSettings),
            "engines": form_schemas(registry.models("engines")),
            "kinds": {kind: connections.kind_form(kind) for kind in connections.kinds()},
        }

    router.get("/url")(connections.root_url)

    @router.post("/change")
    def change(request: ProfileRequest) -> Any:
        outcome = _outcome(lambda: profiles_file.change(request.file, request, request.version))
        samples.forget()
        return outcome

    @router.post("/test")
    def test(request: ProfileRequest) -> Any:
        """Of the settings in the form, saved or not."""
        folder, name, settings = workspace.pipeline_file(request.file).parent, request.name, request.settings
        if kind := request.kind:
            url = request.url or connections.root_url(kind, name)
            return _outcome(lambda: connections.tried(kind, name, settings or {}, url, folder))
        return _outcome(lambda: _tried(profile_of(name, validate(ProfileSettings, settings or {})), folder))

    return router


def _outcome(action: Callable[[], str | None]) -> dict[str, Any]:
    try:
        return {"said": action(), "mistakes": []}
    except PipelineError as error:
        return {"mistakes": [mistake_view(found) for found in error.mistakes]}
    except RefoldError as error:
        return {"mistakes": [{"at": [], "message": without_secrets(str(error))}]}


def _tried(profile: Profile, folder: Path) -> str:
    graph = assemble(parsed(_ONE_RECORD, "test"), "test", folder, profile, {})
    collect(make_plan(graph), list(graph.nodes)[-1:])
    return f"The {profile.engine_name} engine ran a record."


def _profile_view(name: str, settings: dict[str, Any], text: str) -> dict[str, Any]:
    declared = settings.get("connections")
    return {
        "name": name,
        "settings": to_wire({key: value for key, value in settings.items() if key != "connections"}),
        "inherited": inherited_keys(text, ("profiles", name)),
        "connections": [
            _connection_view(own, given if isinstance(given, dict) else {})
            | {"inherited": inherited_keys(text, ("profiles", name, "connections", own))}
            for own, given in (declared.items() if isinstance(declared, dict) else ())
        ],
    }


def _connection_view(name: str, settings: dict[str, Any]) -> dict[str, Any]:
    """A secret that was written into the file by hand does not reach the page."""
    kind = connections.kinds_of(name, settings)[0]
    known = connections.kind_form(kind)["schema"]["properties"]
    secrets = {key for key, own in known.items() if own.get("format") == "secret" and key in settings}
    hidden = {key: HIDDEN for key in secrets if not str(settings[key]).startswith("${env:")}
    return {"name": name, "kind": kind, "settings": to_wire(settings | hidden)}
