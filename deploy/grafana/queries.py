"""PromQL over one app. Counts are summed across shards and workers before they are divided."""

RECENT = 'window="recent"'
PUBLISHED = 'predictor="published"'


def series(name: str, *matchers: str) -> str:
    inside = ", ".join(['app="$app"', *matchers])
    return f"streamproc_{name}{{{inside}}}"


def total(name: str, *matchers: str, by: str = "") -> str:
    return f"sum by ({by}) ({series(name, *matchers)})"


def rate(name: str, *matchers: str, by: str = "") -> str:
    return f"sum by ({by}) (rate({series(name, *matchers)}[$__rate_interval]))"


def ratio(part: str, whole: str, *matchers: str, by: str = "") -> str:
    """Absent, and never 0 or NaN, while there is nothing to divide by."""
    return f"{total(part, *matchers, by=by)} / ({total(whole, *matchers, by=by)} > 0)"


def accuracy(*matchers: str, by: str = "predictor") -> str:
    return ratio("correct_predictions", "scored_predictions", *matchers, by=by)


def recall(*matchers: str, by: str = "class") -> str:
    return ratio("class_correct_predictions", "class_labels", RECENT, *matchers, by=by)


def balanced_accuracy(*matchers: str) -> str:
    return f"avg by (predictor) ({recall(*matchers, by='predictor, class')})"


def estimate(events: str) -> str:
    return ratio("estimated_correct_predictions", "estimated_predictions", f'events="{events}"')


def quantile(share: float, name: str) -> str:
    return f"histogram_quantile({share}, {rate(f'{name}_seconds_bucket', by='le')})"


def or_none(expression: str, label: str) -> str:
    """An empty panel could be a broken query, so say that there is nothing."""
    return f'{expression} or on () label_replace(vector(0), "{label}", "none", "", "")'
