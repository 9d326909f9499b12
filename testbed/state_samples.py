"""A small export and state topic, kept so that later releases must go on opening them.

`python -m testbed.state_samples` writes those of the present format version. Run it once for a
version, when that is released, and commit the files.
"""

import lzma
import math
import tempfile
from pathlib import Path

from streamproc import snapshot
from streamproc.config import Settings
from streamproc.kafka.state.journal import Journal, batch_content, rules_content
from streamproc.kafka.state.ledger import Ledger
from streamproc.kafka.topology import Source
from streamproc.pipeline import Pipeline
from streamproc.rules import Rules
from tests.batches import batch_of, learnable

KEPT = Path(__file__).parent.parent / "tests" / "kafka" / "state_samples"
MODELS = {"model": "miplosc", "shadow_models": ("blend", "twcdm")}
EVENTS = 600


def write(folder):
    """`export.xz` holds a file from `state export`, and `topic.xz` a record a line, in hex."""
    pipeline, journal = Pipeline(Settings(**MODELS)), Journal(None)
    ledger = Ledger(1, {"features": "an-id"}, {Source("features", 0): EVENTS})
    pipeline.process(batch_of(list(learnable(0, EVENTS - 100))))
    journal.begin_snapshot(pipeline, ledger)
    records = journal.snapshot_records(math.inf)
    pipeline.configure(Rules.of(Settings(**MODELS, max_pending=5000)))
    records += journal.entry(rules_content(pipeline.rules), ledger)
    batch = batch_of(list(learnable(EVENTS - 100, EVENTS)))
    served = pipeline.process(batch).predictions[0].label
    records += journal.entry(batch_content(batch, served), ledger)

    folder.mkdir(parents=True, exist_ok=True)
    lines = "\n".join(record.encode().hex() for record in records)
    (folder / "topic.xz").write_bytes(lzma.compress(lines.encode(), preset=1))
    with tempfile.TemporaryDirectory() as scratch:
        export = Path(scratch, "export")
        snapshot.save(export, [pipeline], origin={"ledgers": [ledger.to_plain()]})
        (folder / "export.xz").write_bytes(lzma.compress(export.read_bytes(), preset=1))


def records_in(folder):
    lines = lzma.decompress((folder / "topic.xz").read_bytes()).decode()
    return list(map(bytes.fromhex, lines.split()))


def export_in(folder):
    return lzma.decompress((folder / "export.xz").read_bytes())


if __name__ == "__main__":
    write(KEPT / f"version-{snapshot.VERSION}")
