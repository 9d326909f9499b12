from streamproc.records import budget
from testbed.app import App


def test_a_batch_too_large_to_decode_is_taken_in_parts(brokers, monkeypatch):
    monkeypatch.setattr(budget, "BATCH_BYTES", 50_000)
    app, ids = App(brokers), [f"e{n}" for n in range(200)]
    app.send((app.features, {"id": name, "x": 1, name: 1}) for name in ids)
    app.run()
    assert [each["id"] for each in app.predictions()] == ids
