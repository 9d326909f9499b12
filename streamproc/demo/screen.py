"""What the demo shows. These functions make text and tables; the command prints them."""

from collections.abc import Sequence

from rich.console import Group, RenderableType
from rich.panel import Panel
from rich.table import Column, Table
from rich.text import Text

from streamproc.demo.show import Status
from streamproc.monitoring.report import LAST_LABEL, MAJORITY, PUBLISHED, Report, Score

WIDTH = 80
_BARS = "▁▂▃▄▅▆▇█"
_TREND_WIDTH = 50
_NOTHING = Score()


def panel(history: Sequence[Status], model: str, title: str = "Running") -> RenderableType:
    """The latest status, and the accuracy so far."""
    status = history[-1]
    parts = _flow(status), "", _scores(status.report, model), "", _course(history)
    heading = Text(f"{title}, {status.seconds:.0f} s", "bold")
    return Panel(Group(*parts), title=heading, title_align="left", width=WIDTH, padding=(1, 2))


def summary(history: Sequence[Status], model: str) -> RenderableType:
    """The last panel, with the throughput of the whole run."""
    *earlier, last = history
    rate = last.report.counts["events_predicted"] / last.seconds
    return panel([*earlier, last._replace(rate=rate)], model, "Summary")


def line(status: Status) -> str:
    """The same in brief, for a log."""
    ours, majority, last = (
        _percent(status.report.recent.get(predictor, _NOTHING).accuracy)
        for predictor in (PUBLISHED, MAJORITY, LAST_LABEL)
    )
    return (
        f"{status.seconds:3.0f} s: {status.rate:,.0f} events/s, "
        f"label delay {_duration(status.report.label_delay.mean)}, "
        f"accuracy {ours} (majority {majority}, last label {last})"
    )


def _flow(status: Status) -> Table:
    counts, delay = status.report.counts, status.report.label_delay.mean
    table = Table.grid(padding=(0, 5), expand=True)
    for _ in range(2):
        table.add_column()
        table.add_column(justify="right", style="bold")
    rows = (
        ("Events predicted", f"{counts['events_predicted']:,}"),
        ("Labels joined", f"{counts['labels_joined']:,}"),
        ("Waiting for a label", f"{counts['events_waiting']:,}"),
        ("Throughput", f"{status.rate:,.0f} events/s"),
        ("Event to prediction", _duration(status.latency)),
        ("Label delay", _duration(delay)),
    )
    for left, right in zip(rows[:3], rows[3:], strict=True):
        table.add_row(*left, *right)
    return table


def _scores(report: Report, model: str) -> Table:
    headings = "Recent accuracy", "Overall", "Failing tools caught"
    columns = (Column(heading, justify="right") for heading in headings)
    table = Table("", *columns, box=None, pad_edge=False, expand=True)
    names = {PUBLISHED: model, MAJORITY: "Majority class", LAST_LABEL: "Last label"}
    for predictor, name in names.items():
        overall = report.overall.get(predictor, _NOTHING)
        failing = overall.classes.get("failing")
        recent = report.recent.get(predictor, _NOTHING)
        ratios = recent.accuracy, overall.accuracy, failing.recall if failing else None
        style = "bold green" if predictor == PUBLISHED else ""
        table.add_row(Text(name), *map(_percent, ratios), style=style)
    return table


def _course(history: Sequence[Status]) -> Table:
    table = Table.grid(padding=(0, 2))
    table.add_row("Accuracy", _trend(history))
    incidents = {
        incident["id"]: incident for status in history for incident in status.report.open_incidents
    }
    for number, (name, incident) in list(enumerate(incidents.items(), 1))[-3:]:
        seen = next(s for s in history if any(i["id"] == name for i in s.report.open_incidents))
        cause = incident["causes"][0]
        words = [cause[key] for key in ("stream", "feature", "class", "condition") if key in cause]
        table.add_row(f"Drift {number}", Text(f"{seen.seconds:.0f} s: {' '.join(words)}", "yellow"))
    return table


def _trend(history: Sequence[Status]) -> Text:
    recent = (status.report.recent.get(PUBLISHED, _NOTHING).accuracy for status in history)
    accuracies = [accuracy for accuracy in recent if accuracy is not None]
    if not accuracies:
        return Text("no inspection has come yet")
    shown = accuracies[:: -(1 + len(accuracies) // _TREND_WIDTH)][::-1]
    low, high = min(shown), max(shown)
    heights = (round((len(_BARS) - 1) * (each - low) / (high - low or 1)) for each in shown)
    bars = "".join(_BARS[height] for height in heights)
    return Text.assemble((bars, "green"), f" {low:.0%} to {high:.0%}")


def _percent(ratio: float | None) -> str:
    return "-" if ratio is None else f"{ratio:.1%}"


def _duration(seconds: float | None) -> str:
    if seconds is None:
        return "-"
    return f"{seconds:.1f} s" if seconds >= 1 else f"{1000 * seconds:.0f} ms"
