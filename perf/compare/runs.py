"""Runs qmp-perf on each backend in turn."""

from __future__ import annotations

import argparse
import shlex
import shutil
import subprocess
import sys
from itertools import cycle
from pathlib import Path

from results import Backend, Failure, check_alike, read_result
from two_hosts import two_host_launcher

USUAL_LAUNCHER = "mpiexec -n 2"
USUAL_ARGUMENTS = ["lat", "bw", "halo", "-s", "8:4M", "--touch"]


def find_program(name: str) -> str:
    beside = Path(sys.argv[0]).resolve().with_name(Path(name).name)
    found = shutil.which(str(beside)) if "/" not in name else None
    found = found or shutil.which(name)
    if not found:
        raise Failure(f"{name} is not there; qmp-perf-mpi is built only where CMake finds an MPI")
    return found


def split(launcher: str) -> list[str]:
    try:
        return shlex.split(launcher)
    except ValueError as error:
        raise Failure(f"a launcher cannot be split into words: {error}") from error


def commands_for(options: argparse.Namespace, launcher: list[str]) -> list[list[str]]:
    programs = options.mpi or ["qmp-perf-mpi"]
    launchers = [split(each) or launcher for each in options.mpi_launcher] or [launcher]
    commands = [[*launcher, find_program("qmp-perf")]]
    commands += [[*words, find_program(name)] for name, words in zip(programs, cycle(launchers))]
    return commands + ([[find_program("qmp-perf-memcpy")]] if options.baseline else [])


def run_rounds(options: argparse.Namespace, launcher: list[str]) -> list[Backend]:
    """The backends alternate, so that a drift of the machine meets all of them alike."""
    arguments = [*(options.arguments or USUAL_ARGUMENTS), "--json", "-"]
    commands = commands_for(options, launcher)
    backends = [Backend(f"the output of {command[-1]}", options.best) for command in commands]
    for round_number in range(options.rounds):
        for command, backend in zip(commands, backends):
            words = shlex.join([*command, *arguments])
            print(f"[{round_number + 1}/{options.rounds}] {words}", file=sys.stderr, flush=True)
            ended = subprocess.run(
                [*command, *arguments], stdout=subprocess.PIPE, errors="replace", check=False
            )
            if ended.returncode:
                raise Failure(f"status {ended.returncode} from: {words}")
            read_result(ended.stdout, backend)
            check_alike(backends[0], backend)
    return backends


def run_backends(options: argparse.Namespace) -> list[Backend]:
    if options.two_hosts:
        with two_host_launcher() as launcher:
            return run_rounds(options, launcher)
    return run_rounds(
        options, split(USUAL_LAUNCHER if options.launcher is None else options.launcher)
    )
