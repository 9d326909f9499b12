"""The last resort for a message on which a decoder fails: it alone becomes a dead letter."""

from collections.abc import Callable, Sequence

import numpy as np

from streamproc.arrays import Int64s
from streamproc.errors import Unavailable
from streamproc.records.budget import BatchTooLarge
from streamproc.records.decoded import Columns, Decoded, Message

Decode = Callable[[Sequence[Message], Int64s], Decoded[Columns]]


def isolating(
    decode: Decode[Columns], messages: Sequence[Message], times: Int64s
) -> Decoded[Columns]:
    """`decode`, with each message that makes it raise found by bisection, and rejected."""

    def of(chosen: Int64s) -> Decoded[Columns]:
        return decode([messages[at] for at in chosen.tolist()], times[chosen])

    def failures(chosen: Int64s) -> dict[int, str]:
        try:
            of(chosen)
        except (Unavailable, BatchTooLarge):
            raise
        except Exception as error:
            if len(chosen) < 2:
                # The error's own text may quote the payload.
                cause = f"decoding it raised {type(error).__name__}; please report this as a bug"
                return dict.fromkeys(chosen.tolist(), cause)
            first, second = map(failures, np.array_split(chosen, 2))
            return first | second
        return {}

    try:
        return decode(messages, times)
    except (Unavailable, BatchTooLarge):
        raise
    except Exception:
        pass  # The search comes after this block, whose traceback holds the batch's memory.
    failed = failures(np.arange(len(messages)))
    kept = np.setdiff1d(np.arange(len(messages)), list(failed))
    decoded = of(kept)
    return decoded._replace(
        origin=kept[decoded.origin],
        rejected=failed | {int(kept[at]): cause for at, cause in decoded.rejected.items()},
        skipped=kept[decoded.skipped].tolist(),
    )
