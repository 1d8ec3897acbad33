import refold
from refold.terminal.options import PipelinePath
from refold.terminal.running import Run
from refold.terminal.script import with_run_options


@with_run_options
def run(pipeline: PipelinePath) -> Run:
    """Run a pipeline. It writes every output, or none."""
    return refold.load(pipeline).run
