"""MIPLOSC: Micro-cluster based Immediate Pseudo-Labeling with Oriented Synthetic Correction.

From Zhong, Song, Tang and Yuan, "Addressing Intermediate Verification Latency in Online Learning
Through Immediate Pseudo-labeling and Oriented Synthetic Correction".

| In the paper                 | Here                                        |
|------------------------------|---------------------------------------------|
| Algorithm 1                  | `stage.miplosc`                             |
| Algorithm 2                  | `pseudo_labelling.immediate_pseudo_label`   |
| Algorithm 3, equations 1, 2  | `correction.oriented_synthetic_correction`  |
| M_T and M_U                  | `clusters`                                  |
| The classifier H             | `trees`: `branches`, `leaves` and `splits`  |
"""

from streamproc.learners.miplosc.learner import Miplosc

__all__ = ["Miplosc"]
