import argparse
import sys

from experiments.benchmark import attack_quality, gpu, latency, long_log, scaling, size, speed
from experiments.benchmark.cases import CASES
from experiments.runs import add_run_options, publish

PARTS = {
    "speed": speed.measure,
    "two-cores": scaling.two_cores,
    "size": size.measure,
    "gpu": gpu.measure,
    "football-runners": scaling.football_runners,
    "latency": latency.measure,
    "long-log": long_log.measure,
    "attack": attack_quality.measure,
}

parser = argparse.ArgumentParser(
    prog="python -m experiments.benchmark", description="Leave the machine otherwise idle."
)
parser.add_argument("parts", nargs="*", default=["speed"], metavar="PART", help=f"{', '.join(PARTS)} (default: speed)")
parser.add_argument("--peers", default=sys.executable, help="the Python of the peers' environment")
parser.add_argument("--earlier", help="the Python of an environment with an earlier release, to time that too")
parser.add_argument("--rounds", type=int, default=3)
parser.add_argument("--algorithms", nargs="+", choices=CASES, default=list(CASES))
add_run_options(parser)
options = parser.parse_args()
for unknown in set(options.parts) - set(PARTS):
    parser.error(f"unknown part {unknown}")
for part in options.parts:
    publish(f"benchmark-{part}", PARTS[part](options))
