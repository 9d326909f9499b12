"""The settings that say how messages are shaped."""

from pydantic import BaseModel, ConfigDict


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class FeaturesMapping(Section):
    """`[features]`"""


class LabelsMapping(Section):
    """`[labels]`"""


class PredictionsFormat(Section):
    """`[predictions]`"""


class Registry(Section):
    """`[registry]`"""
