"""Starting the imports of local workers early, on another core, and only once for all of them."""

import multiprocessing
import multiprocessing.forkserver
import os

from dawf.core.environment import ONE_THREAD

started = False


def start(*modules: str) -> None:
    """A process has one fork server, so this is for a process that dawf owns."""
    global started
    added = {name: value for name, value in ONE_THREAD.items() if name not in os.environ}
    os.environ.update(added)  # or libraries would start a thread for each core
    multiprocessing.set_forkserver_preload(list(modules))
    multiprocessing.forkserver.ensure_running()
    for name in added:
        del os.environ[name]
    started = True
