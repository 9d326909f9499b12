"""`blend`, the default model: several learners, weighed by how their past predictions scored."""

from streamproc.learners.blend.learner import Blend

__all__ = ["Blend"]
