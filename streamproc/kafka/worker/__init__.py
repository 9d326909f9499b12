"""A worker from start to stop."""

import logging
import time
from collections.abc import Mapping
from contextlib import ExitStack
from threading import Event, Timer

from streamproc import snapshot
from streamproc.config import Settings
from streamproc.errors import IncompatibleSettings, StreamprocError, Unavailable
from streamproc.kafka.clients import connect
from streamproc.kafka.codecs import Codecs
from streamproc.kafka.reading import merge
from streamproc.kafka.state import journal
from streamproc.kafka.topology import FixedWatch, Source, Watch, prepare
from streamproc.kafka.worker.holdings import Holdings
from streamproc.kafka.worker.membership import count_members
from streamproc.kafka.worker.observer import Observer
from streamproc.kafka.worker.ownership import foreign_predictions
from streamproc.kafka.worker.rounds import Rounds
from streamproc.kafka.worker.shard import Output, Shard
from streamproc.rules import Rules
from streamproc.snapshot import Newer
from streamproc.warming import warm_up

_SECONDS_TO_COMMIT_WHEN_STOPPING = 4.0
_RETRY_SECONDS = 0.3
_SECONDS_STUCK_BEFORE_UNREADY = 5.0
"""Commits pause for a moment whenever a leader moves."""

log = logging.getLogger(__name__)


class Worker:
    """`durable=False` is for the client's built-in broker, which cannot keep state."""

    def __init__(
        self, settings: Settings, observer: Observer | None = None, *, durable: bool = True
    ) -> None:
        self.settings = settings
        self.alive_at = time.monotonic()
        """When the loop last turned, be it only to wait for Kafka."""
        self.rounds: Rounds | None = None
        self._observer, self._durable = observer, durable
        self._rules, self._codecs = Rules.of(settings), Codecs(settings)
        self._problem: str | None = "starting"
        self._logged: str | None = None
        self._stop, self._stopped_at = Event(), 0.0
        self._alone_in: object = None
        """The last generation of the group in which this was seen to be the only worker."""
        if durable:  # Better to learn now than at the first commit that a signing key is needed.
            snapshot.dumps(snapshot.rules_content(self._rules), settings.signing_key)

    @property
    def shards(self) -> Mapping[int, Shard]:
        """Those that are running."""
        return self.rounds.holdings.running if self.rounds else {}

    @property
    def halted(self) -> Mapping[int, str]:
        """The cause, by shard."""
        return self.rounds.holdings.halted if self.rounds else {}

    def lag(self, shard: Shard) -> Mapping[Source, int]:
        return self.rounds.inputs.lag(shard) if self.rounds else {}

    def problem(self) -> str | None:
        """Why this worker is not doing its job, if it is not. Any thread may ask."""
        return self._problem

    def run(self, stop: Event, exit_when_idle: float | None = None) -> None:
        """Work until `stop` is set, or until there has been nothing to do for so many seconds."""
        self._stop = stop
        self._report(None)
        watch = self._await_topics()
        if watch is None:
            return
        # Before joining the group, where a minute of compiling would hold up the others.
        self._warm_up()
        try:
            self._work(watch, exit_when_idle)
            return
        except (IncompatibleSettings, Newer) as error:
            if exit_when_idle is not None:
                raise
            self.rounds, cause = None, f"this worker takes no shard: {error}"
        # If it exited, it would be restarted, and might disturb the group each time.
        while not stop.is_set():
            self._report(cause)
            stop.wait(_RETRY_SECONDS)

    def _work(self, watch: Watch, exit_when_idle: float | None) -> None:
        holdings = Holdings(watch, self._rules, durable=self._durable)
        holdings.vet(self._stop)
        with ExitStack() as stack:
            self.rounds = rounds = Rounds(stack, watch, holdings, self._codecs, self._keep_waiting)
            while not self._stop.is_set():
                try:
                    rounds.run(self._committed)
                    self._report(self._lasting(rounds.trouble()))
                except Unavailable as error:
                    self._report(str(error))
                    self._stop.wait(_RETRY_SECONDS)
                self._leave_if_unfit(rounds)
                if exit_when_idle is not None and rounds.idle_seconds > exit_when_idle:
                    if holdings.halted or holdings.setbacks:
                        raise StreamprocError(self._problem)
                    return

    def _leave_if_unfit(self, rounds: Rounds) -> None:
        """Kafka lets no member decline one shard, so it is all or none.

        A worker that is merely too old runs what it can, until another is there to take over.
        """
        for error in rounds.holdings.unfit.values():
            if isinstance(error, IncompatibleSettings):
                raise error
            if rounds.membership.fence is not self._alone_in:
                members = count_members(rounds.watch.admin, self.settings)
                if members and members > 1:
                    raise error
                self._alone_in = rounds.membership.fence if members else None

    def _warm_up(self) -> None:
        notice = Timer(3, log.info, ["compiling the models; a first run takes about a minute"])
        notice.start()
        try:
            warm_up(self.settings)
            merge.warm_up()
            journal.warm_up()
        finally:
            notice.cancel()

    def _await_topics(self) -> Watch | None:
        pause = _RETRY_SECONDS / 2
        while not self._stop.is_set():
            try:
                # A client that has failed may go on asking a broker that is gone.
                admin = connect(self.settings)
                if not self._durable:
                    return FixedWatch(admin, self.settings)
                if refusal := foreign_predictions(admin, self.settings):
                    raise StreamprocError(refusal)
                return Watch(admin, prepare(admin, self.settings))
            except Unavailable as error:
                self._report(f"{error}; waiting")
                self._stop.wait(pause := min(2 * pause, 2))
        return None

    def _committed(self, shard: Shard, output: Output) -> None:
        if self.rounds:
            self.rounds.watch.heard()
        if self._observer:
            self._observer.committed(shard, output)

    def _keep_waiting(self, trouble: str) -> bool:
        """Asked about once a second while a transaction is stuck."""
        self._note(trouble if self._is_stuck() else None)
        if not self._stop.is_set():
            return True
        self._stopped_at = self._stopped_at or self.alive_at
        return self.alive_at - self._stopped_at < _SECONDS_TO_COMMIT_WHEN_STOPPING

    def _is_stuck(self) -> bool:
        rounds = self.rounds
        return bool(rounds and rounds.committer.stuck_seconds > _SECONDS_STUCK_BEFORE_UNREADY)

    def _lasting(self, trouble: str | None) -> str | None:
        is_of_a_commit = self.rounds and trouble == self.rounds.committer.trouble
        return None if is_of_a_commit and not self._is_stuck() else trouble

    def _report(self, trouble: str | None) -> None:
        self._note(trouble)
        if self._observer:
            self._observer.between_rounds(self)

    def _note(self, trouble: str | None) -> None:
        self.alive_at = time.monotonic()
        setbacks = self.rounds.holdings.setbacks.values() if self.rounds else ()
        trouble = next((each.cause for each in setbacks), trouble)
        # An error's details, in brackets, change from one try to the next.
        gist = trouble and trouble.partition("(")[0]
        if gist and gist != self._logged:
            log.warning("%s", trouble)
        self._logged = gist
        # The gravest first: a halt outlasts any outage.
        halts = [f"shard {number} is halted: {cause}" for number, cause in self.halted.items()]
        self._problem = ". Also, ".join(filter(None, [*halts[:1], trouble])) or self._stage()

    def _stage(self) -> str | None:
        if self.rounds is None:
            return "starting"
        if self.rounds.membership.fence is None:
            return "joining the consumer group"
        return "recovering" if self.rounds.holdings.recovering else None
