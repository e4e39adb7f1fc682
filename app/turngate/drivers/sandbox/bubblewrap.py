"""Runs a process under bubblewrap, with its own users, processes and network, and within its limits."""

import asyncio
import os
import shutil
import socket
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from importlib import resources
from pathlib import Path

from turngate.drivers.base import Driver
from turngate.drivers.confined_folder import ConfinedFolder
from turngate.drivers.environment import NETWORK_VARIABLES
from turngate.drivers.sandbox.isolation import Isolation
from turngate.drivers.sandbox.mounts import PYTHON, mount_arguments
from turngate.drivers.sandbox.watch import watch_disk, watch_processes
from turngate.protocol.errors import StartupError
from turngate.rpc.process import Launch

PORT = 20417
"""The one port of a sandbox's own loopback that leads anywhere."""
HOME, WORKSPACE = "/agent/home", "/agent/workspace"
PROBE_TIMEOUT = 30.0

_ISOLATION = (
    *("--unshare-all", "--unshare-user", "--die-with-parent", "--new-session"),
    *("--uid", "1000", "--gid", "1000", "--cap-drop", "ALL", "--hostname", "sandbox"),
)


def check_sandbox(driver: Driver) -> None:
    """Start an empty sandbox. Raises `StartupError` with the reason that it cannot, and what to do."""
    name, data_dir = driver.name, driver.settings.data_dir.resolve()
    for folder in driver.config.mounts:
        if not folder.exists():
            raise StartupError(f"runtimes.{name}.mounts: {folder} does not exist")
        if folder.resolve().is_relative_to(data_dir) or folder.resolve() == Path("/"):
            raise StartupError(f"runtimes.{name}.mounts: {folder} would show the gateway's own files")
    otherwise = f"or set runtimes.{name}.sandbox = false, with which only the operator may use a shell"
    if sys.platform != "linux":
        raise StartupError(f"the sandbox needs Linux; run the gateway there, {otherwise}")
    if (program := shutil.which("bwrap")) is None:
        raise StartupError(
            "the sandbox needs bubblewrap, and 'bwrap' was not found; install it, as in "
            f"`apt-get install bubblewrap`, {otherwise}"
        )
    command = [PYTHON, "-I", "-S", "-c", ""]
    try:
        probe = [program, *_ISOLATION, *mount_arguments(command, (), (), {}), "--", *command]
        done = subprocess.run(probe, capture_output=True, text=True, errors="replace", timeout=PROBE_TIMEOUT)
        cause = done.returncode and (" ".join(done.stderr.split())[-300:] or f"status {done.returncode}")
    except (OSError, subprocess.TimeoutExpired) as error:
        cause = getattr(error, "strerror", None) or f"no answer in {PROBE_TIMEOUT:g} s"
    if cause:
        raise StartupError(
            f"the sandbox cannot start ({cause}); it needs bubblewrap 0.8 or newer, and user namespaces, "
            "which containers and Ubuntu's AppArmor forbid by default; allow them as docs/guides/sandbox.md "
            f"shows, {otherwise}"
        )


class Sandbox(Isolation):
    url = f"http://127.0.0.1:{PORT}"

    def __init__(self, driver: Driver, writable: Mapping[str, Path], readable: Sequence[Path] = ()) -> None:
        """`writable` maps a path inside to its folder outside."""
        super().__init__(driver)
        self.folders = {inside: ConfinedFolder(folder) for inside, folder in writable.items()}
        """These are measured against the disk limit. After moving one, change its `root`."""
        self._limits = driver.settings.limits
        self._readable = [*map(Path.absolute, driver.config.mounts), *readable]
        self._hidden = [driver.settings.data_dir, *driver.config.secret_files]
        self._channel, self._their_end = socket.socketpair()

    def wrap(self, launch: Launch) -> Launch:
        """The launch's `cwd` is a path inside."""
        limits, channel = self._limits, self._their_end.fileno()
        writable = {inside: folder.root for inside, folder in self.folders.items()}
        writable["/tmp"] = self.temporary.root
        mounts = mount_arguments(launch.command, self._readable, self._hidden, writable)
        source = (resources.files(__package__) / "entry.py").read_text(encoding="utf-8")
        # The kernel's limit on processes is higher than ours, so that the turn's error can name the cause.
        numbers = channel, PORT, 2 * limits.sandbox_processes, limits.sandbox_disk_bytes
        entry = [PYTHON, "-I", "-S", "-c", source, *map(str, numbers)]
        bubblewrap = [shutil.which("bwrap") or "bwrap", *_ISOLATION, *mounts, "--chdir", str(launch.cwd)]
        env = {name: value for name, value in launch.env.items() if name not in NETWORK_VARIABLES}
        env["TMPDIR"] = "/tmp"
        command = [*bubblewrap, "--", *entry, *launch.command]
        return replace(launch, command=command, env=env, cwd=Path("/"), pass_fds=[channel])

    def start(self, kill: Callable[[str], None]) -> None:
        self._their_end.close()
        super().start(kill)

    async def close(self) -> None:
        await super().close()
        self._channel.close()
        self._their_end.close()

    async def _run(self, kill: Callable[[str], None]) -> None:
        loop, readable = asyncio.get_running_loop(), asyncio.Event()
        loop.add_reader(self._channel, readable.set)
        try:
            await readable.wait()
        finally:
            loop.remove_reader(self._channel)
        if not (descriptors := socket.recv_fds(self._channel, 1, 2)[1]):
            return  # The sandbox did not start, which its owner learns from the process.
        listener, proc = descriptors
        os.set_inheritable(listener, False)
        os.set_inheritable(proc, False)
        limits = self._limits
        watches = [
            asyncio.create_task(watch_processes(proc, limits)),
            asyncio.create_task(watch_disk(self, [*self.folders.values()], limits.sandbox_disk_bytes)),
        ]
        reason = "it could not be measured"
        try:
            await self._server.serve(socket.socket(fileno=listener))
            reason = await next(asyncio.as_completed(watches))
        except OSError as error:
            reason += f": {error.strerror}"
        finally:
            for watch in watches:
                watch.cancel()
            os.close(proc)
        kill(f"the sandbox was stopped, because {reason}")
