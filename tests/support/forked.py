"""Runs the `turngate` command in a process forked from one that has already imported it.

Imports are most of a gateway's start-up, and the tests start hundreds. The child is a real process, with its
own arguments, folder, environment and output, and `Forked` has the part of `Popen` that tests use.
"""

import gc
import multiprocessing
import os
import subprocess
import sys
import tempfile
from contextlib import suppress

_CONTEXT = multiprocessing.get_context("forkserver")
PRELOADED = [__name__, "tests.support.warm_up"]
_CONTEXT.set_forkserver_preload(PRELOADED)


def preload(*modules):
    """For a conftest.py whose gateways would each import these. It must come before the first fork."""
    PRELOADED.extend(modules)
    _CONTEXT.set_forkserver_preload(PRELOADED)


def _run(arguments, cwd, env, stdout, stderr, prepare):
    from turngate.cli import main

    gc.freeze()  # Otherwise the first collection would copy every page of the parent.
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    for stream, path in ((sys.stdout, stdout), (sys.stderr, stderr)):
        with open(path, "a") as file:
            os.dup2(file.fileno(), stream.fileno())
    sys.argv = ["turngate", *arguments]
    if prepare:
        prepare()
    main()


class Forked:
    def __init__(self, arguments, *, cwd, env, stdout, stderr, prepare=None):
        """`stdout` and `stderr` are open files, as for `Popen`. The child calls `prepare` first."""
        self.args = [str(argument) for argument in arguments]
        self._process = _CONTEXT.Process(
            target=_run, args=(self.args, cwd, env, stdout.name, stderr.name, prepare), daemon=True
        )
        self._process.start()
        self.pid = self._process.pid
        self.terminate, self.kill = self._process.terminate, self._process.kill

    def poll(self):
        return self._process.exitcode

    returncode = property(poll)

    def wait(self, timeout=None):
        self._process.join(timeout)
        if self.returncode is None:
            raise subprocess.TimeoutExpired(self.args, timeout)
        return self.returncode

    def send_signal(self, number):
        if self.returncode is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)


def run(*arguments, cwd, env=None, timeout):
    """As `subprocess.run` of the command, with its output captured as text."""
    with tempfile.NamedTemporaryFile("r") as out, tempfile.NamedTemporaryFile("r") as err:
        env = dict(os.environ if env is None else env)
        process = Forked(arguments, cwd=cwd, env=env, stdout=out, stderr=err)
        try:
            return subprocess.CompletedProcess(process.args, process.wait(timeout), out.read(), err.read())
        finally:
            process.kill()
