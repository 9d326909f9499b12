"""Write the dashboards: `python -m deploy.grafana.generate`."""

from pathlib import Path

from grafana_foundation_sdk.cog.encoder import JSONEncoder

from deploy.grafana import learner, overview
from deploy.grafana.panels import page

FOLDER = Path(__file__).parent / "dashboards"


def dashboards() -> dict[Path, str]:
    encoder, pages = (
        JSONEncoder(sort_keys=True, indent=2),
        {"overview": overview, "learner": learner},
    )
    return {
        FOLDER / f"{name}.json": encoder.encode(page(name, module.SECTIONS)) + "\n"
        for name, module in pages.items()
    }


if __name__ == "__main__":
    for path, text in dashboards().items():
        path.write_text(text)
