import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from pydantic import SecretStr

from streamproc import snapshot
from streamproc.arrays import to_array
from streamproc.config import Settings
from streamproc.errors import StreamprocError
from streamproc.join.tables import EVENT
from streamproc.pipeline import Pipeline

KEY = SecretStr("secret")
STATE = {"weights": np.arange(6.0).reshape(2, 3), "events": np.zeros(2, EVENT)}
PICKLED = {"learner.pickle": np.zeros(4, np.uint8)}
PLUGIN_RULES = {"about": to_array({"rules": {"options": {"mine": {"plugin": "a.B"}}}})}
DTYPES = st.sampled_from(["?", "u1", "i2", "i8", "u8", "f2", "f4", "f8"])
ARRAYS = arrays.arrays(DTYPES, arrays.array_shapes(min_dims=0, min_side=0))


@given(st.dictionaries(st.text("xy.", max_size=5), ARRAYS, max_size=4))
def test_arrays_come_back_bit_for_bit_and_writable(state):
    state |= STATE
    loaded = snapshot.loads(snapshot.dumps(state))
    assert list(loaded) == list(state)
    for name, array in state.items():
        back = loaded[name]
        assert (back.dtype, back.shape, back.tobytes()) == (
            array.dtype,
            array.shape,
            array.tobytes(),
        )
        assert back.flags.writeable


def test_every_changed_byte_and_every_cut_is_noticed():
    data = snapshot.dumps(STATE)
    for place in range(len(data)):
        for flip in (1, 128):
            changed = data[:place] + bytes([data[place] ^ flip]) + data[place + 1 :]
            with pytest.raises(snapshot.Unusable):
                snapshot.loads(changed)
        with pytest.raises(snapshot.Unusable):
            snapshot.loads(data[:place])


def test_state_from_a_newer_release_says_to_upgrade():
    with pytest.raises(snapshot.Unusable, match=r"version 3.*Upgrade"):
        snapshot.loads(b"\x03" + snapshot.dumps(STATE)[1:])


@pytest.mark.parametrize("state", [PICKLED, PLUGIN_RULES])
def test_state_that_would_run_code_needs_the_key_that_signed_it(state, monkeypatch):
    with pytest.raises(snapshot.Unusable, match="signing_key"):
        snapshot.dumps(state)
    signed = snapshot.dumps(state, KEY)
    assert list(snapshot.loads(signed, KEY)) == list(state)
    with monkeypatch.context() as patch:
        patch.setattr(snapshot, "_runs_code", lambda _: False)
        unsigned = snapshot.dumps(state)
    for data, key in ((signed, None), (signed, SecretStr("other")), (unsigned, KEY)):
        with pytest.raises(snapshot.Unusable, match="signing_key"):
            snapshot.loads(data, key)


def test_failed_save_leaves_the_earlier_file_whole(tmp_path):
    path, pipeline = tmp_path / "backup", Pipeline(Settings(model="wait"))
    snapshot.save(path, [pipeline])
    pipeline.state = lambda: PICKLED
    with pytest.raises(snapshot.Unusable, match="signing_key"):
        snapshot.save(path, [pipeline])
    assert list(tmp_path.iterdir()) == [path]
    assert snapshot.restored(snapshot.load(path)[0][0]).rules == pipeline.rules


def test_file_of_another_kind_is_named(tmp_path):
    path = tmp_path / "notes.txt"
    path.write_text("not a model")
    with pytest.raises(StreamprocError, match=r"notes\.txt.*not streamproc's"):
        snapshot.load(path)


def test_saving_replaces_a_model_file_but_no_other(tmp_path):
    path = tmp_path / "history.csv"
    for _ in range(2):
        snapshot.save(path, [])
    path.write_text("a,b\n1,2\n")
    with pytest.raises(StreamprocError, match="is no model file"):
        snapshot.save(path, [])
    assert path.read_text() == "a,b\n1,2\n"
