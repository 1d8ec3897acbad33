import refold
from refold.cli.options import AsJson, AsOf, PipelinePath, ProfileName, Settings, run_options
from refold.cli.running import run_and_report


def run(
    pipeline: PipelinePath,
    profile: ProfileName = None,
    settings: Settings = None,
    as_of: AsOf = None,
    as_json: AsJson = False,
) -> None:
    """Run a pipeline. It writes every output, or none."""
    run_and_report(refold.load(pipeline), run_options(profile, settings, as_of), as_json)
