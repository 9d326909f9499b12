"""The learner's page: each model beside the others, and what goes on inside it."""

from deploy.grafana.panels import BYTES, COUNT, PER_SECOND, SECONDS, SHARE, graph, listing
from deploy.grafana.queries import (
    PUBLISHED,
    RECENT,
    accuracy,
    balanced_accuracy,
    rate,
    ratio,
    series,
    total,
)

_MODELS = 'predictor!="published"'
_CHECKED = "pseudo_labels_checked_total"

_SIDE_BY_SIDE = [
    listing(
        "Models",
        "One is published. Shadows learn and are scored on the same events.",
        total("model_info", by="model, role"),
        value="shards",
    ),
    graph(
        "Accuracy by model",
        "Over about the last 1,000 labels of each shard.",
        SHARE,
        {"{{predictor}}": accuracy(RECENT, _MODELS)},
    ),
    graph(
        "Balanced accuracy by model",
        "The mean recall of the classes.",
        SHARE,
        {"{{predictor}}": balanced_accuracy(_MODELS)},
    ),
    graph(
        "Labels learned",
        "It is flat while learning is paused.",
        COUNT,
        {
            "{{model}}": total("learned_labels", by="model"),
            "paused shards": total("learning_paused"),
        },
    ),
]
_PUBLISHED = [
    graph(
        "Precision by class",
        "The share of the recent predictions of a class that were right.",
        SHARE,
        {
            "{{class}}": ratio(
                "class_correct_predictions", "class_predictions", RECENT, PUBLISHED, by="class"
            )
        },
    ),
    graph(
        "Accuracy by shard",
        "Each shard has its own model.",
        SHARE,
        {"shard {{shard}}": accuracy(RECENT, PUBLISHED, by="shard")},
    ),
    graph(
        "Members' weights",
        "Each member's share of blend, as a mean over the shards. Needs blend to be running.",
        SHARE,
        {"{{member}}": f"avg by (member) ({series('blend_member_weight')})"},
    ),
]
_MIPLOSC = [
    graph(
        "Micro-clusters",
        "Of true labels, and of the labels that were used. There are none while it warms up.",
        COUNT,
        {
            "{{model}}: {{system}}": total("micro_clusters", by="model, system"),
            "{{model}}: shards warming up": total("warming_up", by="model"),
        },
    ),
    graph(
        "Pseudo-labels and corrections",
        "What it learns each second besides true labels.",
        PER_SECOND,
        {
            "{{model}}: pseudo-labels": rate("pseudo_labels_total", by="model"),
            "{{model}}: mismatches": rate("mismatches_total", by="model"),
            "{{model}}: synthetic points": rate("synthetic_points_total", by="model"),
        },
    ),
    graph(
        "Precision of pseudo-labels",
        "The share that the true label confirmed.",
        SHARE,
        {
            "{{model}}": rate(_CHECKED, 'result="right"', by="model")
            + f" / ({rate(_CHECKED, by='model')} > 0)"
        },
    ),
]
_TWCDM = [
    graph(
        "Streams",
        "Streams with a recent label, and those that are served with their own tree's help.",
        COUNT,
        {"active": total("twcdm_streams"), "augmented": total("twcdm_augmented_streams")},
    ),
    graph(
        "Chunks",
        "Chunks reviewed each second, and those whose accuracy fell markedly.",
        PER_SECOND,
        {"reviewed": rate("twcdm_chunks_total"), "degraded": rate("twcdm_degraded_chunks_total")},
    ),
    graph(
        "Rows in drift regions",
        "The rows on which the streams' own trees are fitted.",
        PER_SECOND,
        {"rows": rate("twcdm_region_rows_total")},
    ),
]
_STATE = [
    graph(
        "State size",
        "In memory, and in the state topic as a snapshot and the journal since.",
        BYTES,
        {"{{part}}": total("state_bytes", by="part")},
    ),
    graph(
        "Recovery time",
        "The longest of the shards' last recoveries.",
        SECONDS,
        {"slowest shard": f"max({series('recovery_seconds')})"},
    ),
    graph(
        "Shards",
        "By status, over all workers.",
        COUNT,
        {"{{status}}": total("shards", by="status")},
    ),
]

SECTIONS = {
    "Models side by side": _SIDE_BY_SIDE,
    "The published model": _PUBLISHED,
    "MIPLOSC, if it is published or a shadow": _MIPLOSC,
    "TW-CDM, if it is published or a shadow": _TWCDM,
    "State": _STATE,
}
