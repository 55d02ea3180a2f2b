"""The process of the embedded Prefect server. It writes its address to the file that it is given."""

import asyncio
import gc
import os
import signal
import socket
import sys
from pathlib import Path

_SETTINGS = {
    "PREFECT_UI_ENABLED": "0",
    # Done below, under a lock.
    "PREFECT_API_DATABASE_MIGRATE_ON_START": "0",
    # No flow of ours uses a block, and finding them imports every installed integration.
    "PREFECT_API_BLOCKS_REGISTER_ON_START": "0",
    "PREFECT_MEMOIZE_BLOCK_AUTO_REGISTRATION": "0",
}


def serve(address_file: Path) -> None:
    os.environ.update(_SETTINGS)
    gc.disable()  # The imports make many objects and no garbage.
    from prefect.settings import get_current_settings

    if get_current_settings().api.url:  # A profile names the user's own server.
        return
    import uvicorn
    from prefect.server.api.server import create_app

    app = create_app(ephemeral=True, final=True)
    gc.freeze()
    gc.enable()
    listener = socket.create_server(("127.0.0.1", 0))
    server = uvicorn.Server(uvicorn.Config(app, log_level="error"))
    # From here on a request to stop waits, because a migration must not be cut short.
    signal.signal(signal.SIGTERM, server.handle_exit)

    async def run() -> None:
        await _migrate()
        if not server.should_exit:
            address_file.write_text(f"http://127.0.0.1:{listener.getsockname()[1]}/api\n")
            await server.serve([listener])

    asyncio.run(run())
    os._exit(0)  # All is stored, and freeing the objects one by one takes a second.


async def _migrate() -> None:
    from prefect.server.database import provide_database_interface

    from fairjudge.connectors.orchestration.server_start import startup_lock

    with startup_lock():
        await provide_database_interface().create_db()


if __name__ == "__main__":
    serve(Path(sys.argv[1]))
