"""Where the user's caches and state go."""

import os
from pathlib import Path


def user_folder(variable: str, below_home: str) -> Path:
    """The folder that the environment `variable` names, or else one below the home folder."""
    home = os.path.expanduser("~")  # stays `~` for a user who has none
    return Path(os.environ.get(variable) or os.path.join(home if os.path.isabs(home) else "/", below_home))
