"""Each recipe in docs/topics.md, through a worker."""

import re
import tomllib

import pytest

from streamproc.records.settings import FeaturesMapping, LabelsMapping
from testbed import manual
from testbed.app import App

PAGE = manual.sections("topics.md")
RECIPES = {name: text for name, text in PAGE.items() if "| ID | Stream |" in text}


def record(app, line):
    topic, sources, payload = re.fullmatch(r"(\w+) +((?:@\S+ )*)(.*)", line).groups()
    given = dict(source.split("=") for source in sources.split())
    key = given.pop("@key", None)
    headers = {name.removeprefix("@header."): value for name, value in given.items()}
    return f"{app.names['app']}-{topic}", payload, {"key": key, "headers": headers}


@pytest.mark.parametrize("recipe", RECIPES)
def test_a_recipe_gives_what_its_table_says(brokers, recipe):
    text = RECIPES[recipe]
    settings = tomllib.loads("".join(manual.blocks(text, "toml")))
    app = App(brokers)
    prefix = f"{app.names['app']}-"
    if "features_topic" in settings:
        settings["features_topic"] = [prefix + name for name in settings["features_topic"]]
        for topic in settings["features_topic"]:
            app.create(topic, 1)
    [messages], [rows] = manual.blocks(text, "text"), manual.tables(text)
    app.send(record(app, line) for line in messages.splitlines())

    [shard] = app.run(**settings).shards.values() or app.stored()

    published = [[each["id"], each["stream"].removeprefix(prefix)] for each in app.predictions()]
    assert published == [row[:2] for row in rows]
    fields = [column.field for column in shard.pipeline.vocabulary.columns]
    assert fields == rows[0][2].split(", ")
    assert shard.pipeline.classes == rows[-1][3].split(", ")
    counts = shard.ledger.counts
    assert (counts["events_dead"], counts["labels_dead"]) == (0, 0)


def test_the_manual_lists_every_mapping_setting():
    [rows] = manual.tables(PAGE["Mapping"])
    for table, schema in {"features": FeaturesMapping, "labels": LabelsMapping}.items():
        listed = {name for name, where, _ in rows if where in (table, "both")}
        assert listed == schema.model_fields.keys()
