"""The size of a shard's state, its recovery, and its bounds. It starts its own Apache Kafka."""

import argparse

from benchmarks.state import full_shard, junk, long_run
from testbed.broker import JarBroker


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--waiting", type=int, default=10**6, help="0 leaves the first table out")
    parser.add_argument("--events", type=int, default=10**7, help="0 leaves the second table out")
    parser.add_argument("--junk", type=int, default=10**6, help="events that wait; 0 for no table")
    options = parser.parse_args()
    with JarBroker(properties=long_run.PROMPT_DELETION) as broker:
        if options.waiting:
            print(
                f"One shard with {options.waiting:,} events of 8 features waiting. It is recovered "
                "at the worst moment: the journal is at its longest, and the next snapshot lacks "
                "only its last chunk.\n"
            )
            print(full_shard.report(broker.address, options.waiting), end="\n\n")
        if options.events:
            print(
                "One `miplosc` worker on a backlog in which 5% of the events get a label, so "
                "that the join stays full. Each peak is since the row before.\n"
            )
            print(long_run.report(broker, options.events), end="\n\n")
        if options.junk:
            print("One `blend` worker with default settings, capped at 2 GiB.\n")
            print(junk.report(broker.address, options.junk))


if __name__ == "__main__":
    main()
