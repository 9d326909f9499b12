"""Strike workers with faults on throwaway Apache Kafka brokers, and audit what they published.

python -m benchmarks.faults [--faults 200] [--seed 0]
python -m benchmarks.faults --cluster [--shards 2]     # Strike three brokers, under live traffic.
"""

import argparse
import itertools
import random
import shutil
import sys
import tempfile
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.markdown import table
from testbed.app import App
from testbed.broker import JarBroker, cluster
from testbed.faults.audit import Backlog
from testbed.faults.outages import EVERY_OUTAGE, Outage, Outages
from testbed.faults.storm import EVERY_FAULT, RESTART, SHORT_TIMEOUTS, Fault, Storm
from testbed.faults.victim import SHARDS, Moment

EVENTS = 20_000
AT_RANDOM = [fault for fault in EVERY_FAULT if fault.moment is Moment.AT_RANDOM]
ROUND = [*EVERY_FAULT * 2, *AT_RANDOM * 2, RESTART]
SLOW_ROUND = [*AT_RANDOM, Fault("pause", Moment.AFTER_THE_FENCE), RESTART]
ROUNDS_AT_ONCE = 5
"""A round mostly waits for timeouts."""
MODELS = ("miplosc", "blend", "miplosc", "twcdm")
OTHERS = {
    "terminate": "SIGTERM and a replacement",
    "join": "A worker joins",
    "leave": "A worker leaves",
    "restart_broker": "The broker is killed and restarted",
}
OUTAGES = {
    "crash": "kill -9 of the {}",
    "lose_disk": "kill -9 of the {}, which comes back with an empty disk",
    "restart_all": "A graceful restart of each broker in turn",
}


def storm(seed: int, model: str, faults: Sequence[Fault], hurried: bool) -> tuple[Storm, list[str]]:
    """One round, on a broker of its own. Unless hurried, it has the product's own timeouts."""
    logs = Path(tempfile.mkdtemp(prefix="faults-"))
    with JarBroker() as broker:
        app = App(broker.address, SHARDS, 3, model=model, shards=SHARDS)
        this = Storm(
            Backlog(app, EVENTS, seed), logs, seed, broker, SHORT_TIMEOUTS if hurried else {}
        )
        this.outage = this.outage if hurried else (60, 60)
        violations = this.run(random.Random(seed).sample(faults, len(faults)))
    print(f"{model}, {this.struck.total()} faults: {violations or 'no violation'}", file=sys.stderr)
    if not violations:
        shutil.rmtree(logs)
    return this, [f"Seed {seed}: {each} (logs in {logs})" for each in violations]


def report(struck: Counter[Fault]) -> str:
    moments = [
        [moment.name.replace("_", " ").capitalize()]
        + [str(struck[Fault(kind, moment)]) for kind in ("kill", "pause")]
        for moment in Moment
    ]
    others = [[text, str(struck[Fault(kind)])] for kind, text in OTHERS.items()]
    head = ["Moment", "kill -9", "SIGSTOP past the session"]
    return f"{table(head, moments)}\n\n{table(['Other faults', 'Count'], others)}"


def described(outage: Outage) -> str:
    is_coordinator = outage.role in ("group", "transaction")
    return OUTAGES[outage.kind].format(
        f"{outage.role} {'coordinator' if is_coordinator else 'leader'}"
    )


def strike_cluster(seed: int, shards: int | None) -> list[str]:
    """Every outage in turn. The brokers and the workers have their default settings."""
    logs = Path(tempfile.mkdtemp(prefix="faults-"))
    with cluster() as brokers:
        outages = Outages(brokers, logs, seed, model="blend", shards=shards)
        violations = outages.run(random.Random(seed).sample(EVERY_OUTAGE, len(EVERY_OUTAGE)))
    rows = [
        [described(each.outage), f"{each.longest_wait:.1f}", f"{each.unready:.1f}"]
        for each in sorted(outages.effects, key=lambda each: EVERY_OUTAGE.index(each.outage))
    ]
    print(table(["Outage", "Longest wait for a prediction, s", "Unready, s"], rows))
    events = outages.traffic.events
    print(f"\n{len(rows)} outages over {events:,} events: {len(violations)} violations.")
    if not violations:
        shutil.rmtree(logs)
    return [f"{each} (logs in {logs})" for each in violations]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--faults", type=int, default=200, help="at least so many")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--cluster", action="store_true", help="strike three brokers instead")
    parser.add_argument("--shards", type=int, help="with --cluster")
    options = parser.parse_args()
    if options.cluster:
        sys.exit("\n".join(strike_cluster(options.seed, options.shards)) or 0)
    hurried = itertools.cycle((model, ROUND, True) for model in MODELS)
    rounds = [("miplosc", SLOW_ROUND, False)]
    while sum(len(faults) for _, faults, _ in rounds) < options.faults:
        rounds.append(next(hurried))
    seeds = itertools.count(options.seed * len(rounds))
    with ThreadPoolExecutor(ROUNDS_AT_ONCE) as pool:
        storms, found = zip(*pool.map(storm, seeds, *zip(*rounds, strict=True)), strict=True)
    struck = sum((each.struck for each in storms), Counter())
    violations = list(itertools.chain(*found))
    print(report(struck))
    print(
        f"\n{struck.total()} faults in {len(rounds)} rounds over {len(rounds) * EVENTS:,} events: "
        f"{len(violations)} violations. The slowest exit after SIGTERM took "
        f"{max(each.slowest_stop for each in storms):.1f} s."
    )
    sys.exit("\n".join(violations) or 0)


if __name__ == "__main__":
    main()
