"""The kinds of panel that the dashboards use, and the page that holds them."""

from collections.abc import Mapping, Sequence
from itertools import count
from string import ascii_uppercase

from grafana_foundation_sdk.builders import common, dashboard, prometheus, stat, table, timeseries
from grafana_foundation_sdk.models import dashboard as model
from grafana_foundation_sdk.models.common import (
    BigValueColorMode,
    BigValueGraphMode,
    BigValueTextMode,
    DataSourceRef,
    LegendDisplayMode,
    LegendPlacement,
    TooltipDisplayMode,
)
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

Panel = stat.Panel | timeseries.Panel | table.Panel

SHARE, SECONDS, PER_SECOND, COUNT, BYTES = "percentunit", "s", "cps", "short", "bytes"
_SOURCE = DataSourceRef(type_val="prometheus", uid="${datasource}")
_GRID = 24


def figure(
    title: str, help: str, unit: str, query: str, colours: Mapping[float | None, str]
) -> Panel:
    """One number as it is now. `colours` are by the value at which each begins."""
    steps = [model.Threshold(value=value, color=colour) for value, colour in colours.items()]
    return (
        _panel(stat.Panel(), title, help, height=4)
        .unit(unit)
        .with_target(_query("A", query).instant())
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
        .thresholds(dashboard.ThresholdsConfig().mode(model.ThresholdsMode.ABSOLUTE).steps(steps))
        .color_mode(BigValueColorMode.BACKGROUND if len(steps) > 1 else BigValueColorMode.NONE)
        .graph_mode(BigValueGraphMode.NONE)
        .text_mode(BigValueTextMode.VALUE)
    )


def graph(title: str, help: str, unit: str, queries: Mapping[str, str]) -> Panel:
    """`queries` are by legend."""
    legend = common.VizLegendOptions().show_legend(True).display_mode(LegendDisplayMode.LIST)
    panel = (
        _panel(timeseries.Panel(), title, help, height=8)
        .unit(unit)
        .legend(legend.placement(LegendPlacement.BOTTOM))
        .tooltip(common.VizTooltipOptions().mode(TooltipDisplayMode.MULTI))
    )
    for name, (text, query) in zip(ascii_uppercase, queries.items(), strict=False):
        panel.with_target(_query(name, query).legend_format(text).range())
    return panel if unit == SHARE else panel.min(0)


def listing(title: str, help: str, query: str, value: str, unit: str = COUNT) -> Panel:
    """A row for each series, with its labels, and its value in a column of that name."""
    columns = {"excludeByName": {"Time": True}, "renameByName": {"Value": value}}
    return (
        _panel(table.Panel(), title, help, height=8)
        .override_by_field_type("number", [model.DynamicConfigValue(id_val="unit", value=unit)])
        .with_target(_query("A", query).instant().format(PromQueryFormat.TABLE))
        .with_transformation(model.DataTransformerConfig(id_val="organize", options=columns))
    )


def page(name: str, sections: Mapping[str, Sequence[Panel]]) -> model.Dashboard:
    """Each section has a heading, and a line of panels that share the width."""
    apps = (
        dashboard.QueryVariable("app")
        .datasource(_SOURCE)
        .query("label_values(streamproc_ready, app)")
        .refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED)
    )
    others = dashboard.DashboardLink("Pages").type(model.DashboardLinkType.DASHBOARDS)
    others.build().placement = None  # The SDK's default hides the links in a menu.
    board = (
        dashboard.Dashboard(f"streamproc: {name}")
        .uid(f"streamproc-{name}")
        .tags(["streamproc"])
        .time("now-30m", "now")
        .refresh("10s")
        .tooltip(model.DashboardCursorSync.CROSSHAIR)
        .link(others.tags(["streamproc"]).include_vars(True).keep_time(True))
        .with_variable(dashboard.DatasourceVariable("datasource").type("prometheus"))
        .with_variable(apps)
    )
    ids = count(1)
    for heading, line in sections.items():
        board.with_row(dashboard.Row(heading).id(next(ids)))
        for panel in line:
            board.with_panel(panel.id(next(ids)).span(_GRID // len(line)))
    return board.build()


def _panel(panel: Panel, title: str, help: str, height: int) -> Panel:
    return panel.title(title).description(help).datasource(_SOURCE).height(height)


def _query(name: str, expression: str) -> prometheus.Dataquery:
    return prometheus.Dataquery().ref_id(name).datasource(_SOURCE).expr(expression)
