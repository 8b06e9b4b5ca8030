"""Emulates two hosts on Ethernet: network namespaces with a veth pair between them."""

from __future__ import annotations

import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from results import Failure

# From the range that is set aside for benchmarks.
ADDRESSES = ["198.18.0.1", "198.18.0.2"]
LINK_UP_SECONDS = 10
OPEN_MPI_ON_TCP = {"mpi_yield_when_idle": "0", "pml": "ob1", "btl": "self,tcp"}


def entering(host: str) -> list[str]:
    return ["nsenter", "--target", host, "--net", "--uts"]


def run_on(host: str, command: str) -> str:
    ended = subprocess.run(
        [*entering(host), *command.split()], capture_output=True, text=True, check=False
    )
    if ended.returncode:
        raise Failure(f"--two-hosts cannot run `{command}`: {ended.stderr.strip()}")
    return ended.stdout


@contextmanager
def new_host(name: str) -> Iterator[str]:
    """Gives the ID of a process in it. That reads a pipe from this one, so it cannot outlive it."""
    with subprocess.Popen(
        ["unshare", "--net", "--uts", "sh", "-c", "echo ready; exec cat"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    ) as holder:
        if not (holder.stdout and holder.stdout.readline()):
            raise Failure("--two-hosts cannot make a network namespace; it needs root")
        host = str(holder.pid)
        run_on(host, f"hostname {name}")
        run_on(host, "ip link set lo up")
        yield host


def connect(hosts: list[str]) -> None:
    run_on(hosts[0], f"ip link add eth0 type veth peer name eth0 netns {hosts[1]}")
    for host, address in zip(hosts, ADDRESSES):
        run_on(host, f"ip address add {address}/24 dev eth0")
        run_on(host, "ip link set eth0 up")
    # The kernel reports the link a moment later, and until then the libraries pass over it.
    deadline = time.monotonic() + LINK_UP_SECONDS
    while not all("state UP" in run_on(host, "ip link show eth0") for host in hosts):
        if time.monotonic() > deadline:
            raise Failure("--two-hosts: the link between the hosts has not come up")
        time.sleep(0.05)


def binding() -> list[str]:
    """Each host takes the whole machine for its own, so mpirun would give both the same core."""
    cpus = sorted(os.sched_getaffinity(0))
    if len(cpus) < 2:
        raise Failure("--two-hosts needs two hardware threads")
    choice = f"$((OMPI_COMM_WORLD_RANK ? {cpus[1]} : {cpus[0]}))"
    return ["sh", "-c", f'exec taskset --cpu-list {choice} "$@"', "sh"]


def write_agent(folder: str, host: str) -> str:
    """mpirun calls it in the place of ssh, with an address and a command for the shell."""
    agent = Path(folder, "agent")
    agent.write_text(f'#!/bin/sh\nshift\nexec {" ".join(entering(host))} sh -c "$*"\n')
    agent.chmod(0o700)
    return str(agent)


@contextmanager
def two_host_launcher() -> Iterator[list[str]]:
    """Gives the command that starts one rank on each host, under Open MPI's mpirun."""
    mpirun = shutil.which("mpirun.openmpi") or shutil.which("mpirun")
    if not mpirun:
        raise Failure("--two-hosts needs the mpirun of Open MPI")
    with tempfile.TemporaryDirectory() as folder, new_host("host1") as a, new_host("host2") as b:
        connect([a, b])
        settings = {**OPEN_MPI_ON_TCP, "plm_rsh_agent": write_agent(folder, b)}
        yield [
            *entering(a),
            *[mpirun, "--allow-run-as-root", "--bind-to", "none"],
            *["-n", "2", "--host", ",".join(ADDRESSES)],
            *(word for setting in settings.items() for word in ("--mca", *setting)),
            *binding(),
        ]
