"""Runs qmp-perf on each backend in turn."""

from __future__ import annotations

import argparse
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from results import Backend, Failure, check_alike, read_result

USUAL_ARGUMENTS = ["lat", "bw", "halo", "-s", "8:4M", "--touch"]


def find_program(name: str) -> str:
    beside = Path(sys.argv[0]).resolve().with_name(Path(name).name)
    found = shutil.which(str(beside)) if "/" not in name else None
    found = found or shutil.which(name)
    if not found:
        raise Failure(f"{name} is not there; qmp-perf-mpi is built only where CMake finds an MPI")
    return found


def run_backends(options: argparse.Namespace) -> list[Backend]:
    arguments = [*(options.arguments or USUAL_ARGUMENTS), "--json", "-"]
    try:
        commands = [
            [*shlex.split(options.launcher), find_program("qmp-perf")],
            [*shlex.split(options.mpi_launcher or options.launcher), find_program(options.mpi)],
        ]
    except ValueError as error:
        raise Failure(f"a launcher cannot be split into words: {error}") from error
    backends = [Backend(f"the output of {command[-1]}") for command in commands]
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
