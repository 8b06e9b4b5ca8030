"""Runs qmp-perf over QMP and over MPI, prints both side by side, and draws the size sweep.

examples:
  qmp-perf-compare --svg sweep.svg                     lat, bw and halo, from 8 bytes to 4 MiB
  qmp-perf-compare --launcher 'srun -N 2 -n 2' -- lat sum -a --touch
  qmp-perf-compare --baseline -- --reference           the cases of the published figures
  qmp-perf-compare --results qmp.json mpi.json --svg sweep.svg
"""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

from plot import draw
from results import Failure, all_series, load_backends
from runs import USUAL_LAUNCHER, run_backends
from tables import print_comparison


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("arguments", nargs="*", help="for qmp-perf; put -- before them if they have options")
    add("--launcher", help=f"starts QMP and MPI (default: {USUAL_LAUNCHER})")
    add(
        "--mpi-launcher",
        action="append",
        default=[],
        metavar="LAUNCHER",
        help="starts MPI in its place; give one, or one for each --mpi",
    )
    add(
        "--mpi",
        action="append",
        default=[],
        metavar="PROGRAM",
        help="another build of qmp-perf-mpi; repeat it for several",
    )
    add("--baseline", action="store_true", help="run the memcpy baseline of --reference too")
    add("--two-hosts", action="store_true", help="emulate two hosts on Ethernet; needs root")
    add("--rounds", type=int, default=3, help="turns of each; medians are shown (default: 3)")
    add("--best", action="store_true", help="show each one's best round, and not the median")
    add("--markdown", action="store_true", help="print the tables as Markdown")
    add("--results", type=Path, nargs="+", metavar="JSON", help="show stored results; run nothing")
    add("--svg", type=Path, metavar="FILE", help="draw the sweep there")
    options = parser.parse_args()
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
