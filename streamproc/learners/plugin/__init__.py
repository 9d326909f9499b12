"""Bring your own model: a River classifier, or a scikit-learn one that has `partial_fit`."""

from streamproc.learners.plugin.learner import Plugin

__all__ = ["Plugin"]
