#!/usr/bin/env python3
"""Times an installed QMP beside Open MPI, MPICH and bare verbs, on the modelled fabric.

Each figure is the best round's median, in modelled microseconds. "vs MPI" is the faster MPI's time
over QMP's; "vs floor" is QMP's over that of bare verbs.
MPICC and MPIRUN name another Open MPI. The model is that of the build in ./build, or of the one
whose programs are in BIN.
"""

import argparse
import json
import os
import shlex
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
RUN = str(ROOT / "tests/fabric/run")
ENVIRONMENT = {
    "FABRIC_CLOCK": "virtual",
    "QMP_TRANSPORT": "verbs",
    "QMP_YIELD": "off",
    "QMP_WORKERS": "0",
    "UCX_TLS": "rc_verbs,ud_verbs,self",
    "UCX_NET_DEVICES": "model0:1",
    "UCX_SOCKADDR_TLS_PRIORITY": "tcp",
    "MPIR_CVAR_NOLOCAL": "1",
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
}
OPEN_MPI = (
    "--oversubscribe --bind-to core:overload-allowed --mca mpi_yield_when_idle 0 --mca pml ucx"
    " --mca pml_ucx_tls any --mca pml_ucx_devices any --mca btl self --mca osc ^ucx"
    " --mca coll ^han,sm"
)
MPIS = ("openmpi", "mpich")

Table = dict[str, dict[str, float]]


def output(command: list[str]) -> str:
    env = {**os.environ, **ENVIRONMENT}
    return subprocess.run(
        command, check=True, stdout=subprocess.PIPE, text=True, env=env, timeout=900
    ).stdout


def build(args: argparse.Namespace, folder: str) -> dict[str, list[str]]:
    """Compiles the workloads once for each contender, and returns each one's command line."""

    def config(flag: str) -> list[str]:
        return shlex.split(output([f"{args.prefix}/bin/qmp-config", flag]))

    link = [
        *config("--cflags"),
        *config("--ldflags"),
        *config("--libs"),
        f"-Wl,-rpath,{args.prefix}/lib",
    ]
    qmp_run = f"{args.prefix}/bin/qmp-run"
    mpicc = os.environ.get("MPICC", "mpicc.openmpi")
    mpirun = shlex.split(os.environ.get("MPIRUN", "mpirun.openmpi"))
    contenders = {
        "qmp": (config("--cc"), "over_qmp.c", link, [qmp_run]),
        "openmpi": ([mpicc], "over_mpi.c", [], ["--ucx", *mpirun, *OPEN_MPI.split()]),
        "mpich": (
            ["mpicc.mpich"],
            "over_mpi.c",
            [],
            ["--ucx", "mpiexec.mpich", "-bind-to", "hwthread"],
        ),
        "floor": (
            ["cc"],
            "over_verbs.c",
            ["-O3", "-libverbs"],
            ["env", f"FLOOR_FILE={folder}/board", qmp_run],
        ),
    }
    common = ["-O2", "-D_GNU_SOURCE", "-iquote", str(ROOT / "src"), str(HERE / "exchange.c")]
    commands = {}
    for name in ["qmp", *args.peers, "floor"]:
        compiler, backend, flags, launcher = contenders[name]
        output([*compiler, *common, str(HERE / backend), "-o", f"{folder}/{name}", *flags])
        commands[name] = [RUN, *launcher, "-n", str(args.ranks), f"{folder}/{name}"]
    return commands


def measure(commands: dict[str, list[str]], args: argparse.Namespace) -> Table:
    table: Table = {}
    for _ in range(args.rounds):
        for name, command in commands.items():
            for line in output(
                [*command, str(args.gbps), str(args.steps), *args.cases]
            ).splitlines():
                if len(words := line.split()) == 2:
                    row = table.setdefault(words[0], {})
                    row[name] = min(float(words[1]), row.get(name, float("inf")))
    for row in table.values():
        if peers := [row[name] for name in commands if name in MPIS]:
            row["vs MPI"] = min(peers) / row["qmp"]
        row["vs floor"] = row["qmp"] / row["floor"]
    return table


def show(table: Table) -> None:
    first = next(iter(table.values()))
    columns = [c for c in ("qmp", "openmpi", "mpich", "floor", "vs MPI", "vs floor") if c in first]
    print(f"{'case':20}" + "".join(f"{column:>10}" for column in columns))
    for case, row in table.items():
        print(f"{case:20}" + "".join(f"{row[c]:10.2f}" for c in columns))
    means = {
        c: statistics.geometric_mean(r[c] for r in table.values()) for c in columns if "vs" in c
    }
    cells = (f"{means[c]:10.2f}" if c in means else " " * 10 for c in columns)
    print(f"{'geometric mean':20}" + "".join(cells))


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument(
        "prefix", type=lambda path: Path(path).resolve(), help="where QMP is installed"
    )
    parser.add_argument("cases", nargs="*")
    parser.add_argument("--ranks", type=int, default=2, help="9 give each rank 8 neighbours")
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--steps", type=int, default=16, help="per sample")
    parser.add_argument("--gbps", type=float, default=100)
    parser.add_argument("--wire-ns", type=int, default=230, help="from adapter to adapter")
    parser.add_argument(
        "--protocol", action="store_true", help="count no time for the ranks' own code"
    )
    parser.add_argument("--peers", default="openmpi,mpich")
    parser.add_argument("--json", action="store_true")
    args = parser.parse_intermixed_args()
    args.peers = [name for name in args.peers.split(",") if name]
    if not set(args.peers) <= set(MPIS):
        parser.error("--peers lists openmpi, mpich, both or neither")
    if args.rounds < 1:
        parser.error("--rounds is at least 1")
    return args


def main() -> None:
    args = parse_options()
    ENVIRONMENT.update(
        FABRIC_GBPS=str(args.gbps),
        FABRIC_WIRE_NS=str(args.wire_ns),
        FABRIC_CPU=str(int(not args.protocol)),
    )
    try:
        with tempfile.TemporaryDirectory() as folder:
            table = measure(build(args, folder), args)
    except (OSError, subprocess.SubprocessError) as error:
        sys.exit(f"compare.py: {error}")
    if unknown := [case for case in args.cases if case not in table]:
        sys.exit(f"compare.py: there is no case {unknown[0]}")
    if args.json:
        print(json.dumps(table))
    else:
        show(table)


if __name__ == "__main__":
    main()
