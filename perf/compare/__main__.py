"""Runs qmp-perf over QMP and over MPI, and prints both side by side. help.txt has the rest."""

from __future__ import annotations

import argparse
import pkgutil
import sys
from pathlib import Path
from typing import NoReturn

from plot import draw
from results import Failure, all_series, load_backends
from runs import run_backends
from tables import print_comparison


def print_and_exit(name: str) -> NoReturn:
    """The build puts these files into the archive, beside the modules."""
    print((pkgutil.get_data(__name__, name) or b"").decode(), end="")
    sys.exit()


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(usage="%(prog)s [OPTION...] [-- ARGUMENT...]", add_help=False)
    add = parser.add_argument
    add("arguments", nargs="*")
    add("--launcher")
    add("--mpi-launcher", action="append", default=[])
    add("--mpi", action="append", default=[])
    add("--baseline", action="store_true")
    add("--two-hosts", action="store_true")
    add("--rounds", type=int, default=3)
    add("--best", action="store_true")
    add("--markdown", action="store_true")
    add("--results", type=Path, nargs="+")
    add("--svg", type=Path)
    add("-h", "--help", action="store_true")
    add("--version", action="store_true")
    options = parser.parse_args()
    if options.help or options.version:
        print_and_exit("help.txt" if options.help else "version.txt")
    if not 1 <= options.rounds <= 1000:
        parser.error("--rounds goes from 1 to 1000")
    if options.results and options.arguments:
        parser.error("--results runs nothing, so it takes no tests")
    if options.results and (options.baseline or options.two_hosts):
        parser.error("--results runs nothing, so it takes neither --baseline nor --two-hosts")
    if len(options.mpi_launcher) not in (0, 1, len(options.mpi)):
        parser.error("give one --mpi-launcher, or one for each --mpi")
    if options.baseline and "--reference" not in options.arguments:
        parser.error("--baseline runs only the reference benchmark; add: -- --reference")
    if options.two_hosts and (options.launcher or options.mpi_launcher or options.baseline):
        parser.error("--two-hosts has its own launcher, and no baseline")
    if options.svg and (options.svg.is_dir() or not options.svg.parent.is_dir()):
        parser.error(f"--svg: {options.svg} is no place for a file")
    return options


def main() -> None:
    options = parse_options()
    try:
        backends = load_backends(options.results) if options.results else run_backends(options)
        if not all_series(backends):
            raise Failure("these results have no rows that can be compared")
        print_comparison(backends, options.markdown)
        if options.svg:
            options.svg.write_text(draw(backends), encoding="utf-8")
    except (Failure, OSError) as error:
        sys.exit(f"qmp-perf-compare: {error}")
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    main()
