"""Strike workers with faults on an Apache Kafka of its own, and audit what they published.

python -m benchmarks.faults [--faults 200] [--seed 0]
"""

import argparse
import itertools
import random
import shutil
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from benchmarks.markdown import table
from testbed.app import App
from testbed.broker import JarBroker
from testbed.faults.audit import Backlog
from testbed.faults.storm import EVERY_FAULT, RESTART, SHORT_TIMEOUTS, Fault, Storm
from testbed.faults.victim import SHARDS, Moment

EVENTS = 20_000
ROUND = (*EVERY_FAULT, RESTART)
MODELS = ("miplosc", "blend", "miplosc", "twcdm")
OTHERS = {
    "terminate": "SIGTERM and a replacement",
    "join": "A worker joins",
    "leave": "A worker leaves",
    "restart_broker": "The broker is killed and restarted",
}


def storm(broker: JarBroker, number: int, seed: int, is_last: bool) -> tuple[Storm, list[str]]:
    """One round, on a new app. The last has the product's own timeouts, and a long outage."""
    app = App(broker.address, SHARDS, 3, model=MODELS[number % len(MODELS)], shards=SHARDS)
    logs = Path(tempfile.mkdtemp(prefix="faults-"))
    timeouts = {} if is_last else SHORT_TIMEOUTS
    this = Storm(Backlog(app, EVENTS, seed), logs, seed, broker, timeouts)
    if is_last:
        this.outage = 60, 60
    violations = this.run(random.Random(seed).sample(ROUND, len(ROUND)))
    if not violations:
        shutil.rmtree(logs)
    return this, [f"Round {number + 1}: {each} (logs in {logs})" for each in violations]


def report(struck: Counter[Fault]) -> str:
    moments = [
        [moment.name.replace("_", " ").capitalize()]
        + [str(struck[Fault(kind, moment)]) for kind in ("kill", "pause")]
        for moment in Moment
    ]
    others = [[text, str(struck[Fault(kind)])] for kind, text in OTHERS.items()]
    head = ["Moment", "kill -9", "SIGSTOP past the session"]
    return f"{table(head, moments)}\n\n{table(['Other faults', 'Count'], others)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--faults", type=int, default=200, help="at least so many")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    rounds, started = -(-options.faults // len(ROUND)), time.monotonic()
    struck, violations, slowest = Counter(), [], 0.0
    with JarBroker() as broker:
        for number, seed in zip(range(rounds), itertools.count(options.seed * rounds)):
            this, found = storm(broker, number, seed, is_last=number + 1 == rounds)
            struck += this.struck
            violations += found
            slowest = max(slowest, this.slowest_stop)
            print(f"{struck.total()} faults: {found or 'no violation'}", file=sys.stderr)
    print(report(struck))
    print(
        f"\n{struck.total()} faults in {rounds} rounds over {rounds * EVENTS:,} events, in "
        f"{(time.monotonic() - started) / 60:.0f} minutes: {len(violations)} violations. "
        f"The slowest exit after SIGTERM took {slowest:.1f} s."
    )
    sys.exit("\n".join(violations) or 0)


if __name__ == "__main__":
    main()
