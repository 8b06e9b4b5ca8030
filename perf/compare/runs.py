"""Runs qmp-perf on each backend in turn."""

from __future__ import annotations

import argparse
import shlex
import shutil
import subprocess
import sys
from itertools import cycle, product, takewhile
from pathlib import Path

from results import Backend, Failure, check_alike, read_result
from two_hosts import two_host_launcher

USUAL_LAUNCHER = "mpiexec -n 2"
USUAL_ARGUMENTS = ["lat", "bw", "halo", "-s", "8:4M", "--touch"]
CLIENTS = ["milc", "qdpxx", "chroma", "quda", "qdpc", "qio"]
OTHER_NAMES = {"qdp++": ["qdpxx"], "qdp/c": ["qdpc"], "clients": CLIENTS}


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


def jobs_for(arguments: list[str]) -> list[list[str]]:
    """A job has one thread level, so each client that is named before the options gets its own."""
    words = list(takewhile(lambda word: not word.startswith("-"), arguments))
    options = arguments[len(words) :]
    tests = [test for word in words for test in OTHER_NAMES.get(word.lower(), [word])]
    jobs = [[test, *options] for test in tests if test.lower() in CLIENTS]
    others = [test for test in tests if test.lower() not in CLIENTS]
    if jobs and others:
        jobs.append([*others, *options, "--touch"])  # as they would beside a client in one job
    return jobs or [arguments]


def run_rounds(options: argparse.Namespace, launcher: list[str]) -> list[Backend]:
    """The backends alternate, so that a drift of the machine meets all of them alike."""
    jobs = [[*job, "--json", "-"] for job in jobs_for(options.arguments or USUAL_ARGUMENTS)]
    commands = commands_for(options, launcher)
    backends = [Backend(f"the output of {command[-1]}", options.best) for command in commands]
    for round_number, arguments in product(range(options.rounds), jobs):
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
