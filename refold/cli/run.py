import dataclasses
import json

import refold
from refold.cli.options import AsJson, AsOf, PipelinePath, ProfileName, Settings, run_options
from refold.cli.running import progress_bar, summary


def run(
    pipeline: PipelinePath,
    profile: ProfileName = None,
    settings: Settings = None,
    as_of: AsOf = None,
    as_json: AsJson = False,
) -> None:
    """Run a pipeline. It writes every output, or none."""
    with progress_bar() as on_progress:
        report = refold.load(pipeline).run(**run_options(profile, settings, as_of), on_progress=on_progress)
    print(
        json.dumps(dataclasses.asdict(report), indent=2)
        if as_json
        else f"{report.pipeline}: {summary(report)}"
    )
