"""Every accuracy table in docs/accuracy.md: ours beside the papers' and the peers'.

A full run takes about five minutes, once the peers' answers are cached (see benchmarks/peers.py).
"""

import re
from pathlib import Path

from benchmarks import against_papers, against_peers, streams
from benchmarks.markdown import table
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
    "data": data_sets,
}


def replaced(page: str, name: str, text: str) -> str:
    """`page` with `text` between the comments that mark the table `name`."""
    start, end = f"<!-- table: {name} -->", "<!-- end -->"
    marked = re.compile(f"{start}.*?{end}", re.DOTALL)
    page, count = marked.subn(lambda _: f"{start}\n\n{text}\n\n{end}", page)
    if count != 1:
        raise StreamprocError(f"{PAGE.name} needs exactly one {start} followed by {end}")
    return page


def main() -> None:
    parser = streams.parser(__doc__)
    parser.add_argument("--table", action="append", choices=TABLES, help="default: all of them")
    parser.add_argument("--seeds", type=int, choices=range(1, 11), default=SEEDS, metavar="N")
    parser.add_argument("--write", action="store_true", help="also update docs/accuracy.md")
    arguments = parser.parse_args()
    if arguments.write and arguments.seeds != SEEDS:
        parser.error(f"the page states means of {SEEDS} seeds, so --write takes no other --seeds")
    runs = Runs(arguments.data, arguments.seeds)
    try:
        for name in arguments.table or TABLES:
            text = TABLES[name](runs)
            print(f"## {name}\n\n{text}\n", flush=True)
            if arguments.write:
                PAGE.write_text(replaced(PAGE.read_text("utf-8"), name, text), "utf-8")
    except StreamprocError as error:
        parser.exit(1, f"{error}\n")


if __name__ == "__main__":
    main()
