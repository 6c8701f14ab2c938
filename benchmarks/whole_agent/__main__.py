"""Measure the whole agent, beside whichever peers are on PATH or named by $FLUENT_BIT and $SYSLOG_NG."""

import argparse
import os

from whole_agent.contenders import shippers_for
from whole_agent.scenarios import SCENARIOS
from whole_agent.shipper import OTHER_CORES, SHIPPER_CORE
from whole_agent.throughput import compare
from whole_agent.workloads import JOBS

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("names", nargs="*", default=JOBS, help=", ".join([*JOBS, *SCENARIOS]))
parser.add_argument("--lines", type=int, default=2_000_000)
parser.add_argument("--runs", type=int, default=3)
arguments = parser.parse_args()
if unknown := set(arguments.names) - {*JOBS, *SCENARIOS}:
    parser.error(f"no benchmark {unknown.pop()}")

os.sched_setaffinity(0, OTHER_CORES or [SHIPPER_CORE])
for name in arguments.names:
    if name in SCENARIOS:
        SCENARIOS[name]()
    else:
        compare(name, shippers_for(name), arguments.lines, arguments.runs)
