import numpy as np
import pytest

from benchmarks.partitions import through_kafka
from tests.files.tables import as_csv, saved


@pytest.mark.parametrize("traffic", [(1000, True), (50_000, False)], ids=["paced", "counted IDs"])
def test_twelve_partitions_keyed_by_id_score_as_one_does(brokers, tmp_path, traffic):
    """The class says whether a level rose, so a model must see each event's true neighbour."""
    levels = np.random.default_rng(0).normal(size=3001).cumsum().round(3)
    steps = zip(levels[1:], np.diff(levels), strict=True)
    rows = [{"level": level, "label": "up" if step > 0 else "down"} for level, step in steps]
    file = saved(tmp_path / "levels.csv", as_csv(rows))
    one, twelve = (through_kafka(brokers, file, n, *traffic, True).accuracy for n in (1, 12))
    assert one > 90
    assert twelve == pytest.approx(one, abs=1)
