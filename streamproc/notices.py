"""What a pipeline has to tell its operator, in words."""

from collections.abc import Iterator, Mapping, Sequence

from streamproc.admission import CROWD
from streamproc.join.tables import Bounds
from streamproc.records.values import quoted

_NAMED = 10


def listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - _NAMED:,} more" if len(names) > _NAMED else ""
    return ", ".join(map(quoted, names[:_NAMED])) + more


def of_losses(
    before: Mapping[str, int], after: Mapping[str, int], bounds: Bounds, max_pending: int
) -> Iterator[str]:
    """About the join's counts, each time that one has doubled."""

    def has_doubled(name: str) -> bool:
        return after[name].bit_length() > before[name].bit_length()

    if has_doubled("events_dropped"):
        setting = "max_state" if bounds.max_pending < max_pending else "max_pending"
        yield (
            f"{after['events_dropped']:,} events have been dropped from the join, since "
            f"`{setting}` lets only {bounds.max_pending:,} wait. The first to go are those that "
            "are older than labels take; a label that comes for a dropped event is not learned"
        )
    if has_doubled("labels_discarded"):
        yield (
            f"{after['labels_discarded']:,} labels have been discarded, since no event with "
            "their ID came while they were held; `streamproc check` says why"
        )


def of_names(passed_over: Mapping[str, int], retired: Mapping[str, int]) -> Iterator[str]:
    """About one review, by kind of name."""
    for kind, count in passed_over.items():
        if count >= CROWD:
            yield (
                f"{count:,} {'labels' if kind == 'classes' else 'values'} of new {kind} were not "
                "learned, since too many names came at once. Those that keep coming will be, as "
                "far as the limits allow. Check that the names are not IDs or measurements"
            )
    for kind, count in retired.items():
        if count:
            yield f"{count:,} {kind} fell out of use, and are retired"
