"""Ways to run the product in a test."""

import contextlib
import io
import json
import os
import subprocess
import sys

from gossipml import Simulator
from gossipml.cli.main import main
from gossipml.gossip.group import Gossip
from gossipml.network.launcher import SESSION_BASE, launch_command, session_folder
from gossipml.settings.algorithms import GossipSettings

SECONDS = 120
# Parallel h5py starts MPI in this process, and a child must not inherit the variables that it sets.
ENVIRONMENT = dict(os.environ)
GOSSIPML = [sys.executable, "-m", "gossipml"]
TRANSPORTS = {
    "shared memory": {},
    "tcp": {"OMPI_MCA_btl": "self,tcp", "OMPI_MCA_btl_tcp_if_include": "lo"},
}


def process(command, **variables):
    command = list(map(str, command))
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "stdin": subprocess.DEVNULL}
    with subprocess.Popen(command, env=ENVIRONMENT | variables, text=True, **pipes) as child:
        try:
            out, err = child.communicate(timeout=SECONDS)
        finally:
            child.terminate()  # not kill: a launcher must get to end its ranks
    return subprocess.CompletedProcess(command, child.returncode, out, err)


def mpirun(n_ranks, command, surviving=False, **variables):
    command, environment = launch_command(n_ranks, command, surviving)
    defaults = {name: value for name, value in environment.items() if name not in os.environ}
    with session_folder() as folder:
        return process(command, **{SESSION_BASE: folder} | defaults | variables)


def command(*arguments):
    """The command line's exit status, stdout and stderr; in this process unless it starts ranks."""
    arguments = list(map(str, arguments))
    if "-n" in arguments:
        done = process(GOSSIPML + arguments)
        return done.returncode, done.stdout, done.stderr
    with (
        contextlib.redirect_stdout(io.StringIO()) as out,
        contextlib.redirect_stderr(io.StringIO()) as err,
    ):
        status = main(arguments)
    return status, out.getvalue(), err.getvalue()


def summary(*arguments):
    status, out, err = command(*arguments, "--json")
    assert status == 0, err
    return json.loads(out)


def refusal(*arguments):
    """The one line with which the command exits with status 2."""
    status, out, err = command(*arguments)
    assert (status, out) == (2, ""), err
    (line,) = err.splitlines()
    return line


def on_nodes(network, program, **settings):
    """What program(gossip) returns on each simulated node."""
    network = Simulator(network) if isinstance(network, int) else network
    return network.run(lambda node: program(Gossip(node, GossipSettings(**settings))))
