import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from streamproc.kafka.reading.buffer import Buffer, Shelf
from streamproc.kafka.reading.homes import Homes
from streamproc.kafka.reading.merge import ROW
from streamproc.records.batch import keys_of

PARTITIONS = 3
READS = st.lists(st.integers(0, PARTITIONS - 1), min_size=1, max_size=12)
RELEASES = st.lists(st.integers(0, 6), min_size=PARTITIONS, max_size=PARTITIONS)


def labels(ids, places=None, name="worn"):
    rows = np.zeros(len(ids), ROW)
    rows["size"] = 10
    if places:
        rows["source"], rows["offset"] = zip(*places, strict=True)
    texts = [np.array(column, object) for column in (ids, [name] * len(ids), [None] * len(ids))]
    return Buffer(rows, texts[0], np.zeros(len(ids), np.int64), keys_of(ids), *texts[1:])


@given(st.lists(st.tuples(READS, RELEASES), max_size=12))
def test_shelf_holds_what_was_read_and_not_released_in_order(rounds):
    shelf, live = Shelf(PARTITIONS), []
    ends, needed = [0] * PARTITIONS, np.zeros(PARTITIONS, np.int64)
    for sources, progress in rounds:
        places = []
        for source in sources:
            places.append((source, ends[source]))
            ends[source] += 1
        shelf.add(labels([str(place) for place in places], places))
        needed = np.minimum(needed + progress, ends)
        shelf.release(needed)

        live = sorted(place for place in live + places if place[1] >= needed[place[0]])
        counts = np.bincount([source for source, _ in live], minlength=PARTITIONS)
        assert shelf.buffer.messages[shelf.order].tolist() == [str(place) for place in live]
        assert (shelf.buffer.keys[shelf.order] == keys_of([str(place) for place in live])).all()
        assert np.diff(shelf.bounds).tolist() == counts.tolist()
        assert shelf.bytes.tolist() == (10 * counts).tolist()
        assert np.count_nonzero(shelf.buffer.messages) == len(live)


def passed_by(homes, shard, ids):
    rows = np.arange(len(ids))
    return homes.of(labels(ids), [rows]).elsewhere(shard, rows).tolist()


def test_shard_passes_by_only_the_labels_of_events_that_another_alone_took():
    homes = Homes()
    homes.add(0, keys_of(["mine", "both"]))
    homes.add(4095, keys_of(["theirs", "both"]))
    homes.add(4095, keys_of(["theirs", "both"]))
    ids = ["mine", "theirs", "both", "yet to come"]
    assert passed_by(homes, 0, ids) == [False, True, False, False]
    assert passed_by(homes, 4095, ids) == [True, False, False, False]


def test_event_that_the_cache_forgot_keeps_its_label():
    ids = [str(number) for number in range(40_000)]
    homes = Homes()
    homes.add(0, keys_of(ids[:20_000]))
    homes.add(1, keys_of(ids[20_000:]))
    assert not any(passed_by(homes, 0, ids[:20_000]))
    assert 19_000 < sum(passed_by(homes, 1, ids[:20_000])) < 20_000
