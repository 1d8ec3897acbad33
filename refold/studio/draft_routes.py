"""Routes for the text in the page. They keep nothing but samples, so undo is only an older text."""

import gc
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any, Literal

from fastapi import APIRouter, Response
from msgspec.json import encode
from pydantic import Field, NonNegativeInt

from refold.api import Pipeline
from refold.base.limits import MAX_PIPELINE_BYTES
from refold.errors import PipelineError
from refold.pipeline.export import export_script
from refold.pipeline.profiles import DEFAULT_PROFILE
from refold.runs.history.parameters import recordable
from refold.runs.history.store import History
from refold.studio.catalog import catalog
from refold.studio.choices import Choices
from refold.studio.completion import Completion, complete
from refold.studio.draft import Draft
from refold.studio.edits import applied
from refold.studio.narrowing import Look
from refold.studio.previews import overview, preview_view, whole_record
from refold.studio.samples import Samples
from refold.studio.views import mistake_view, node_view, pipeline_view
from refold.studio.workspace import Workspace
from refold.studio.yaml_rewrite import Rewritten, parsed


class DraftRequest(Choices):
    file: str
    text: str = Field(max_length=MAX_PIPELINE_BYTES)
    node: str | None = None
    is_typing: bool = False


class ViewRequest(DraftRequest):
    edit: dict[str, Any] | None = None  # `do` names a function of `edits`, and the rest are its arguments
    statistics: bool = False
    input_fields: bool = True  # the form that is being typed in has them already
    look: Look = Look()


class RecordRequest(DraftRequest):
    side: Literal["before", "after"]
    row: NonNegativeInt


class CompletionRequest(DraftRequest):
    typed: str
    within: str = ""
    flow: str | None = None  # whose fields to offer, in place of those that reach the node


def draft_routes(workspace: Workspace, samples: Samples, history: History) -> APIRouter:
    router = APIRouter()

    def draft_of(request: DraftRequest, text: str) -> Draft:
        file = workspace.pipeline_file(request.file)
        return Draft(file, text, request, samples, request.is_typing, workspace.folder)

    @router.get("/catalog")
    @cache
    def components() -> Any:
        found = catalog()
        # That loads every plugin, and each full collection would then spend 30 ms of a keystroke on them.
        gc.collect()
        gc.freeze()
        return found

    router.post("/resample")(samples.forget)

    @router.post("/view")
    def view(request: ViewRequest) -> Response:
        """Applies the edit, if any, and gives all that the page shows."""
        rewritten, node, former_ids = Rewritten(request.text), request.node, None
        if request.edit is not None:
            document = Pipeline.from_document(parsed(request.text, Path(request.file).name), ".").document
            rewritten, node, former_ids = applied(document, **request.edit)
        text = rewritten.text
        try:
            draft = draft_of(request, text)
        except PipelineError as error:
            return _json({"text": text, "unreadable": [mistake_view(found) for found in error.mistakes]})
        box = draft.outline.boxes.get(node or "")
        return _json(
            {
                "text": text,
                "formerIds": former_ids,
                "remark": rewritten.remark,
                "isFormBehind": box in map(draft.outline.holder_of, rewritten.followers),
                "pipeline": pipeline_view(draft),
                "node": box and node_view(draft, box, request.input_fields),
                "preview": box
                and preview_view(draft, box, partial(overview, request.statistics, request.look)),
            }
        )

    @router.post("/record")
    def record(request: RecordRequest) -> Response:
        draft = draft_of(request, request.text)
        box = draft.outline.box(request.node or "")
        return _json(preview_view(draft, box, partial(whole_record, request.side, request.row)))

    @router.post("/complete")
    def completions(request: CompletionRequest) -> Response:
        draft = draft_of(request, request.text)
        outline = draft.outline
        schema = draft.schema_at(
            outline.ends.get(request.flow) if request.flow else outline.input_of(request.node or "")
        )
        if schema is None:
            return _json(Completion("", []))
        return _json(complete(request.typed, schema, draft.graph.parameters.values, request.within))

    @router.post("/choices")
    def keep_choices(request: DraftRequest) -> list[str]:
        """Gives the names of the parameters that it did not keep."""
        kept = Choices(**{**request.model_dump(), "parameters": {}})
        with suppress(PipelineError):
            kept.parameters = _storable(draft_of(request, request.text), request)
        kept.withheld += sorted(request.parameters.keys() - kept.parameters.keys())
        history.keep_choices(workspace.pipeline_file(request.file), kept.model_dump_json())
        return kept.withheld

    @router.post("/export")
    def export(request: DraftRequest) -> str:
        draft = draft_of(request, request.text)
        pipeline = draft.pipeline
        if mistakes := draft.profile_mistakes or draft.graph.mistakes:
            raise pipeline.document.error(mistakes)
        chosen = {
            "profile": request.profile != DEFAULT_PROFILE and request.profile,
            "parameters": _storable(draft, request),
            "as_of": request.as_of and request.as_of.isoformat(),
        }
        usual = {name: value for name, value in chosen.items() if value}
        return export_script(draft.data, pipeline.name, pipeline.folder, pipeline.folder, usual)

    return router


def _storable(draft: Draft, choices: Choices) -> dict[str, str]:
    """The chosen parameters that are sure to hold no secret."""
    _, withheld = recordable(draft.graph.parameters, choices.parameters, draft.data)
    return {name: text for name, text in choices.parameters.items() if name not in withheld}


def _json(value: Any) -> Response:
    """FastAPI's own encoder takes longer over a preview than making it does."""
    return Response(encode(value, enc_hook=str), media_type="application/json")
