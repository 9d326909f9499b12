"""The learners as River classifiers.

River's calls carry no event ID and come a row at a time, and a pipeline's fixed cost for a batch
is three times River's for a row. So this layer hands steps straight to the learner. A test holds
it to the pipeline's predictions.
"""

from streamproc.library.classifiers import (
    BlendClassifier,
    MiploscClassifier,
    TwcdmClassifier,
    WaitClassifier,
)

__all__ = ["BlendClassifier", "MiploscClassifier", "TwcdmClassifier", "WaitClassifier"]
