"""Dask workers under SLURM: in jobs of their own, or on the tasks of this job's allocation."""

import getpass
import os
import shlex
import socket
import subprocess
import time
import uuid
from collections import Counter
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path

from distributed import Client
from distributed.utils import get_ip_interface

from dawf.backends.local_cluster import CONFIG, local_client
from dawf.backends.slurm_profile import Slurm, jobqueue_setting, require_command, sbatch
from dawf.core.errors import InputError, Stopped

POLL_SECONDS = (1.0, 30.0)  # it grows while nothing changes, to spare the controller
MAX_BARREN_JOBS = 3
MAX_REFUSALS = 10
# The pipe closes when the driver ends, even by kill -9.
GUARD = (
    'trap "" HUP INT TERM USR1; cat; for pause in 1 5 30 0; do "$@" && break; sleep $pause; done'
)
WORKER_OPTIONS = (
    *("--no-dashboard", "--dashboard-address", "127.0.0.1:0"),
    *("--memory-limit", "0", "--preload", "dawf.backends.dask_worker"),
)


class Jobs:
    """Keeps the profile's number of jobs in the queue, and cancels them however the run ends."""

    def __init__(
        self, profile: Slurm, logs: Path, stack: ExitStack, say: Callable[[str], None]
    ) -> None:
        require_command("sbatch")
        if any(
            each.startswith(("-M", "--cluster=", "--clusters")) for each in profile.directives or ()
        ):
            raise InputError(
                "A directive names another cluster, where the jobs could not be watched or "
                "cancelled. Export SLURM_CLUSTERS instead."
            )
        # A user's own filters would hide the jobs.
        self._environment = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("SQUEUE_", "SCANCEL_"))
        }
        self.profile, self.logs, self.stack, self.say = profile, logs, stack, say
        self.name, self.numbers = f"dawf-{uuid.uuid4().hex[:12]}", set[str]()
        self._joined, self._barren, self._refusals = set[str](), 0, 0
        self._next_poll, self._gap, self._said = 0.0, POLL_SECONDS[0], ""

    def connect(self) -> Client:
        self.client = self.stack.enter_context(_scheduler(self.profile))
        self.script = self._script()
        self.logs.mkdir(parents=True, exist_ok=True)
        cancel = ["scancel", f"--name={self.name}", f"--user={getpass.getuser()}"]
        guard = ["sh", "-c", GUARD, "sh", *cancel]
        self.stack.enter_context(
            subprocess.Popen(
                guard, stdin=subprocess.PIPE, env=self._environment, start_new_session=True
            )
        )
        self._top_up()
        return self.client

    def tend(self) -> None:
        """Replace the jobs that have ended, and say what the rest are waiting for."""
        if not self._due():
            return
        workers = self.client.scheduler_info(n_workers=-1)["workers"].values()
        present = {str(worker["name"]).split("-")[0] for worker in workers} & self.numbers
        self._joined |= present
        if len(present) == self.profile.nodes:
            self._gap = POLL_SECONDS[0]
            return
        listing = ["squeue", "--all", "--noheader", f"--name={self.name}", "--format=%i %T %r"]
        queue = subprocess.run(listing, capture_output=True, text=True, env=self._environment)
        if queue.returncode:
            return  # a busy controller; its jobs go on
        rows = [line.split(maxsplit=2) for line in queue.stdout.splitlines()]
        states = {
            number: (state, reason) for number, state, reason in rows if state != "COMPLETING"
        }
        for number in sorted(self.numbers - states.keys()):
            self._note_end(number)
        waiting = Counter(reason for state, reason in states.values() if state == "PENDING")
        message = f"Workers: {len(workers)} of {self.profile.workers}" + "".join(
            f"; {count} job(s) waiting in the queue ({reason})" for reason, count in waiting.items()
        )
        if message != self._said:
            self.say(message)
            self._said, self._gap = message, POLL_SECONDS[0]
        try:
            self._top_up()
        except InputError as refusal:  # the same script was taken before, so this may pass
            self._refusals += 1
            if self._refusals > MAX_REFUSALS and not self.numbers:
                raise Stopped(str(refusal)) from None
        else:
            self._refusals = 0

    def _due(self) -> bool:
        if due := time.monotonic() >= self._next_poll:
            self._next_poll = time.monotonic() + self._gap
            self._gap = min(1.3 * self._gap, POLL_SECONDS[1])
        return due

    def _note_end(self, number: str) -> None:
        self.numbers.remove(number)
        self._barren = 0 if number in self._joined else self._barren + 1
        if self._barren < MAX_BARREN_JOBS + (self.profile.nodes if self._joined else 0):
            self.say(f"Job {number} has ended, and is being replaced.")
            return
        log = self.logs / f"{number}.log"
        ending = log.read_text(errors="replace").splitlines()[-12:] if log.exists() else []
        raise InputError(
            f"{self._barren} jobs ended before their workers could join. Check that the profile's "
            "`setup` lines give a Python with dawf, and that the nodes can reach "
            f"{self.client.scheduler.address} (see `interface`); if not, use `dawf submit`. "
            f"The last of {log}:\n" + "\n".join(ending)
        )

    def _top_up(self) -> None:
        while len(self.numbers) < self.profile.nodes:
            options = f"--job-name={self.name}", "--no-requeue"
            self.numbers.add(sbatch(self.script, self.logs, "%j.log", *options))

    def _script(self) -> str:
        from dask_jobqueue.slurm import SLURMJob

        profile, exports = self.profile, _worker_environment(self.client).items()
        job = SLURMJob(
            self.client.scheduler.address,
            name='"$SLURM_JOB_ID"',
            queue=profile.queue,
            account=profile.account,
            cores=profile.cores,
            processes=profile.cores,
            memory=profile.memory,
            walltime=profile.walltime,
            interface=profile.interface,
            python=shlex.quote(profile.python or ""),
            job_extra_directives=list(profile.directives or ()),
            job_script_prologue=[
                *(profile.setup or ()),
                *(f"export {name}={shlex.quote(value)}" for name, value in exports),
            ],
            worker_extra_args=[*WORKER_OPTIONS, *(jobqueue_setting("worker-extra-args") or ())],
        )
        return str(job.job_script())


class Allocation:
    """A worker on each task of the job that this process runs in."""

    def __init__(self, profile: Slurm, stack: ExitStack) -> None:
        require_command("srun")
        if "SLURM_NTASKS" not in os.environ:
            raise InputError("The srun backend works within a SLURM job that asked for tasks.")
        self.profile, self.stack, self.workers = profile, stack, int(os.environ["SLURM_NTASKS"])

    def connect(self) -> Client:
        client, profile = self.stack.enter_context(_scheduler(self.profile)), self.profile
        worker = [
            profile.python or "",
            "-m",
            "distributed.cli.dask_worker",
            client.scheduler.address,
        ]
        network = ("--interface", profile.interface) if profile.interface else ()
        command = ["srun", "--mpi=none", *worker, "--nthreads=1", "--death-timeout=60", *network]
        environment = os.environ | _worker_environment(client)
        environment["DASK_LOGGING__DISTRIBUTED"] = "critical"
        self.step = subprocess.Popen(
            [*command, *WORKER_OPTIONS], env=environment, stdin=subprocess.DEVNULL
        )
        self.stack.callback(self.step.terminate)
        return client

    def tend(self) -> None:
        if (status := self.step.poll()) is not None:
            raise Stopped(f"The workers have ended, with status {status}.")


def _scheduler(profile: Slurm) -> AbstractContextManager[Client]:
    """On one named address. Left to itself, Dask would listen on all, and probe a public one."""
    options = jobqueue_setting("scheduler-options") or {}
    interface = profile.scheduler_interface or options.get("interface")
    host = None if interface else options.get("host")
    try:
        if interface := interface or (None if host else profile.interface):
            host = get_ip_interface(interface)
        host = host or socket.gethostbyname(socket.gethostname())
    except (ValueError, OSError) as error:
        raise InputError(f"Set the profile's `scheduler_interface`: {error}") from None
    return local_client(0, host, options.get("port", 0))


def _worker_environment(client: Client) -> dict[str, str]:
    """The run's temporary credentials travel with the job, so they need no shared disk."""
    tls = client.security.get_tls_config_for_role("worker")
    settings = CONFIG | {
        "distributed.comm.require-encryption": True,
        "distributed.comm.tls.ca-file": tls["ca_file"],
        "distributed.comm.tls.worker.cert": tls["cert"],
        "distributed.comm.tls.worker.key": tls["key"],
    }
    return {
        "DASK_" + key.upper().replace(".", "__").replace("-", "_"): str(value)
        for key, value in settings.items()
    }
