"""TW-CDM: concept drift in several streams, found by time warping and met by a tree for each.

One booster is refitted on the streams' pooled chunks. Each stream's running accuracy is warped
against the others', a tree is fitted on the rows where the two fall out of step, and the stream is
served that tree's help for as long as it has paid. docs/twcdm.md lists the departures from the
paper, whose code is at https://github.com/kunkun111/TW-CDM.
"""

from streamproc.learners.twcdm.learner import Twcdm, TwcdmOptions

__all__ = ["Twcdm", "TwcdmOptions"]
