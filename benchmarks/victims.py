"""A job on real ranks, to be killed, signalled or slowed. It touches only the processes that it started."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

from gossipml.network.world import STARTED, STATUS_FILE

SECONDS = float(os.environ.get("GOSSIPML_HANG_SECONDS", 90))


def descendants(pid):
    try:
        listed = [path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/children")]
    except OSError:
        return []
    children = list(map(int, " ".join(listed).split()))
    return children + [pid for child in children for pid in descendants(child)]


def send(pid, number):
    with contextlib.suppress(ProcessLookupError):
        os.kill(pid, number)


class Job:
    def __init__(self, *arguments, **variables):
        command = [sys.executable, "-m", "gossipml", *map(str, arguments), "--json"]
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        environment = os.environ | {"GOSSIPML_ULFM": "1"} | variables
        self.process = subprocess.Popen(command, env=environment, text=True, **pipes)

    @property
    def running(self):
        return self.process.poll() is None

    def wait_until(self, condition):
        deadline = time.monotonic() + SECONDS
        while self.running and not condition():
            if time.monotonic() > deadline:
                self.kill()
                raise TimeoutError("the job hangs")
            time.sleep(0.0005)

    def ranks(self, count):
        """Each rank's process, once all have been started."""
        found = {}

        def look():
            for pid in set(descendants(self.process.pid)) - set(found.values()):
                with contextlib.suppress(OSError):
                    for entry in Path(f"/proc/{pid}/environ").read_bytes().split(b"\0"):
                        if entry.startswith(b"OMPI_COMM_WORLD_RANK="):
                            found[int(entry.partition(b"=")[2])] = pid
            return len(found) == count or time.sleep(0.01)

        self.wait_until(look)
        return found

    def wait_for_mpi(self, pids):
        entries = Path(f"/proc/{pids[0]}/environ").read_text().split("\0")
        notes = Path(dict(entry.partition("=")[::2] for entry in entries)[STATUS_FILE])
        self.wait_until(lambda: notes.read_text().count(STARTED) == len(pids))

    def kill(self):
        for pid in [*reversed(descendants(self.process.pid)), self.process.pid]:
            send(pid, signal.SIGKILL)

    def slow_down(self, pid, factor):
        """Until the job ends, let that process run for only 1 / factor of the time."""
        while self.running:
            send(pid, signal.SIGSTOP)
            time.sleep(0.003 * (factor - 1))
            send(pid, signal.SIGCONT)
            time.sleep(0.003)

    def end(self):
        """The exit status, the summary if there is one, and stderr."""
        try:
            out, err = self.process.communicate(timeout=SECONDS)
        except subprocess.TimeoutExpired:
            self.kill()
            return "hang", None, self.process.communicate()[1]
        return self.process.returncode, json.loads(out) if out.strip() else None, err

    def summary(self):
        status, summary, err = self.end()
        if status != 0:
            raise RuntimeError(f"exit status {status}:\n{err}")
        return summary
