import zlib
from pathlib import Path
from typing import Annotated

import typer

from refold.cli.serve import Folder, require_server_extra
from refold.errors import RunError
from refold.terminal.options import ProfileName

_PORTS = range(20_000, 30_000)


def studio(
    folder: Folder = Path(),
    port: Annotated[
        int | None, typer.Option(min=0, max=65535, help="By default the folder's own, or a free one.")
    ] = None,
    profile: ProfileName = None,
    browser: Annotated[bool, typer.Option(help="Open the page in a browser.")] = True,
) -> None:
    """Build, preview and run a folder's pipelines in the browser."""
    require_server_extra()
    import threading
    import webbrowser
    from urllib.parse import urlencode

    from refold.server.listening import listen, serve_until_stopped, server_token
    from refold.studio.app import create_studio

    token, _ = server_token()
    app = create_studio(folder, token, profile)
    app.state.project.check_profile()
    # The browser keeps unsaved work by port, so a folder gets the same one at each start.
    usual = _PORTS[zlib.crc32(bytes(app.state.project.folder)) % len(_PORTS)]
    try:
        listener, url = listen("127.0.0.1", usual if port is None else port)
    except RunError:
        if port is not None:
            raise
        listener, url = listen("127.0.0.1", 0)
    link = f"{url}/?{urlencode({'token': token})}"
    print(f"The studio for {app.state.project.folder} is at\n  {link}\nCtrl+C stops it.", flush=True)
    if browser:
        threading.Thread(target=webbrowser.open, args=[link], daemon=True).start()
    serve_until_stopped(app, listener)
