import numpy as np

from streamproc.axes import blank
from streamproc.monitoring.regions import Trails, note_verdict

LABELS, ONSET = 1003, 780


def regions(usual, later):
    """The first stream's, in 20 runs. Each stream's rate of mistakes changes at label `ONSET`."""
    generator, found = np.random.default_rng(0), []
    for _ in range(20):
        trails = blank(Trails, {"row": len(usual)})
        for time in range(LABELS):
            for row, chance in enumerate(usual if time < ONSET else later):
                note_verdict(trails, row, generator.random() < chance, time)
        found.append(trails.region(0, np.array(usual)))
    return found


def test_region_begins_near_the_fall_even_beside_harder_streams():
    found = regions(usual=[0.1, 0.3, 0.4], later=[0.5, 0.3, 0.4])
    assert sum(bool(each) and abs(each["from"] - ONSET) <= 64 for each in found) >= 16


def test_streams_that_fall_together_seldom_have_a_region():
    assert regions(usual=[0.1] * 3, later=[0.5] * 3).count(None) >= 18


def test_stream_that_is_alone_has_no_region():
    assert regions(usual=[0.1], later=[0.5]) == [None] * 20
