"""Rewrites every table in docs/accuracy.md: ours beside the papers' and the peers'.

A full run takes about fifteen minutes, once benchmarks/peers.py has cached its answers.
"""

import logging
from pathlib import Path

from benchmarks import against_papers, against_peers, goals, partitions, streams, twcdm
from benchmarks.markdown import replaced, table
from benchmarks.runs import Runs
from streamproc.errors import StreamprocError

PAGE = Path(__file__).parent.parent / "docs" / "accuracy.md"
SEEDS = 5


def data_sets(runs: Runs) -> str:
    loaded = (streams.load(runs.data, name) for name in streams.NAMES)
    rows = [
        [each.name, *(f"{n:,}" for n in (*each.x.shape, each.classes)), streams.CREDITS[each.name]]
        for each in loaded
    ]
    return table(["Stream", "Rows", "Features", "Classes", "Source"], rows)


TABLES = {
    "goals": goals.summary,
    "blend": against_peers.blend,
    "blend-two-streams": against_peers.blend_on_two_streams,
    "calibration": against_peers.calibration,
    "balance": against_peers.balance,
    "peers": against_peers.every_peer,
    "miplosc": against_papers.miplosc,
    "delays": against_papers.delays,
    "periods": against_papers.periods,
    "tree": against_peers.tree,
    "twcdm": against_papers.two_streams,
    "twcdm-delays": against_papers.two_streams_delayed,
    "partitions": partitions.compared,
    "data": data_sets,
}


def main() -> None:
    parser = streams.parser(__doc__, (*streams.FILES, *twcdm.FILES))
    parser.add_argument("--table", action="append", choices=TABLES, help="default: all of them")
    parser.add_argument(
        "--seeds",
        type=int,
        choices=range(1, 11),
        default=SEEDS,
        metavar="N",
        help=f"with any number but {SEEDS}, the tables are printed and the page is left alone",
    )
    parser.add_argument(
        "--reuse", action="store_true", help="keep the earlier results of unchanged learners"
    )
    arguments = parser.parse_args()
    runs = Runs(arguments.data, arguments.seeds, arguments.reuse)
    logging.disable(logging.WARNING)  # `twcdm` is run on single streams on purpose.
    try:
        for name in arguments.table or TABLES:
            text = TABLES[name](runs)
            print(f"## {name}\n\n{text}\n", flush=True)
            if arguments.seeds == SEEDS:
                PAGE.write_text(replaced(PAGE.read_text("utf-8"), name, text), "utf-8")
    except StreamprocError as error:
        parser.exit(1, f"{error}\n")


if __name__ == "__main__":
    main()
