"""Monitoring: its cost, the error of the accuracy estimate, and drift detection beside River's.

Name parts to run only those: cost (on Apache Kafka), estimate, alarms, delay.
"""

from benchmarks import markdown, streams
from benchmarks.monitoring import cost, drift, estimate


def main() -> None:
    parts = {
        "cost": cost.tables,
        "estimate": lambda: estimate.tables(arguments.data),
        "alarms": drift.alarms,
        "delay": drift.delays,
    }
    parser = streams.parser(__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(parts):
        parser.error(f"no such part: {', '.join(unknown)}")
    for part in arguments.parts or parts:
        for head, *rows in parts[part]():
            print(markdown.table(head, rows), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
