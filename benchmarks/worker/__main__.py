"""The worker on Apache Kafka: exactly once, with the journal and monitoring on. Linux only.

The broker is the one in TEST_KAFKA_BROKERS, or else a new one; its CPU time counts for no one.
`python -m benchmarks.speed` puts the same tables in docs/speed.md.
"""

import argparse
from pathlib import Path

from benchmarks.worker.bench import MODELS, Bench
from benchmarks.worker.parts import PARTS
from testbed.broker import any_broker


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.worker", description=__doc__)
    parser.add_argument("parts", nargs="+", choices=PARTS)
    parser.add_argument("--model", nargs="+", choices=MODELS, default=MODELS)
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the number of events")
    parser.add_argument(
        "--data", type=Path, metavar="DIR", help="also race Quix on DIR/streams/electricity.csv"
    )
    options = parser.parse_args()
    with any_broker() as brokers:
        bench = Bench(brokers, options.data, options.model, options.scale)
        for name in options.parts:
            print(f"{PARTS[name].__doc__}\n\n{bench.table(PARTS[name])}\n", flush=True)


if __name__ == "__main__":
    main()
