"""One self-contained HTML page, for deciding whether to deploy."""

from streamproc.evaluation.report.render import page

__all__ = ["page"]
