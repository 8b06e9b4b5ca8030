"""Runs qmp-perf over QMP and over MPI, prints both side by side, and draws the size sweep.

examples:
  qmp-perf-compare --svg sweep.svg                     lat, bw and halo, from 8 bytes to 4 MiB
  qmp-perf-compare --launcher 'srun -N 2 -n 2' -- lat sum -a --touch
  qmp-perf-compare --results qmp.json mpi.json --svg sweep.svg
"""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

from plot import draw
from results import Failure, all_series, load_backends
from runs import run_backends
from tables import print_table


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("arguments", nargs="*", help="for qmp-perf; put -- before them if they have options")
    add("--launcher", default="mpiexec -n 2", help="starts both (default: %(default)s)")
    add("--mpi-launcher", metavar="LAUNCHER", help="starts the MPI build in its place")
    add("--mpi", default="qmp-perf-mpi", metavar="PROGRAM", help="another MPI build")
    add("--rounds", type=int, default=3, help="turns of each; medians are shown (default: 3)")
    add("--results", type=Path, nargs="+", metavar="JSON", help="show stored results; run nothing")
    add("--svg", type=Path, metavar="FILE", help="draw the sweep there")
    options = parser.parse_args()
    if not 1 <= options.rounds <= 1000:
        parser.error("--rounds goes from 1 to 1000")
    if options.results and options.arguments:
        parser.error("--results runs nothing, so it takes no tests")
    if options.svg and (options.svg.is_dir() or not options.svg.parent.is_dir()):
        parser.error(f"--svg: {options.svg} is no place for a file")
    return options


def main() -> None:
    options = parse_options()
    try:
        backends = load_backends(options.results) if options.results else run_backends(options)
        if not all_series(backends):
            raise Failure("these results have no rows that can be compared")
        for each in backends:
            transports = ", ".join(sorted(each.transports)) or "none"
            print(f"# {each.name}: {each.conditions}; transport {transports}")
        if len(backends) > 1:
            print(f"# The speed-up is that of {backends[0].name} over the best of the others.")
        for series in all_series(backends):
            print_table(series, backends)
        if options.svg:
            options.svg.write_text(draw(backends), encoding="utf-8")
    except (Failure, OSError) as error:
        sys.exit(f"qmp-perf-compare: {error}")
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    main()
