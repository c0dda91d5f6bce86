"""What goes into the next batch. Where the engine is portable, no choice here can change a bit."""

from budwood.engine import Engine, Feed
from budwood.generation import speculation
from budwood.generation.generation import Generation

# A step should end within this time, as a new request waits for it. Smaller batches read slower.
_STEP_S, _LEAST_SLICE = 0.8, 128
# And within this time while somebody waits for each token.
_SHARED_STEP_S, _LEAST_SHARED_SLICE = 0.25, 32

Following = dict[Generation, tuple[Generation, int]]
"""Those that wait for another to compute so many tokens, which they share."""


class Batcher:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._tokens_a_second = engine.max_batch / _STEP_S

    def choose(self, ready: list[Generation], following: Following) -> dict[Generation, Feed]:
        """`ready` has the oldest first."""
        if self._engine.exactness == "pinned":
            return {one: self._pinned_feed(one) for one in ready if one.is_decoding or one.unread}
        decoding = [one for one in ready if one.is_decoding]
        reading = [one for one in ready if not one.is_decoding and one.unread]
        batch = self._slices(reading, following, len(decoding))
        taken = len(decoding) + sum(len(feed.tokens) for feed in batch.values())
        outputs = len(decoding) + sum(feed.outputs for feed in batch.values())
        room = min(self._engine.max_batch - taken, self._engine.max_outputs - outputs)
        guesses = [
            one.guesser.chances(one.room_to_guess) if one.guesser else [] for one in decoding
        ]
        for one, guess in zip(
            decoding, speculation.worth_trying(guesses, taken, room), strict=True
        ):
            batch[one] = Feed(one.sequence, [one.tokens[-1], *guess], 1 + len(guess))
        return batch

    def record(self, tokens: int, seconds: float) -> None:
        if tokens >= _LEAST_SHARED_SLICE:
            self._tokens_a_second = tokens / max(seconds, 1e-6)

    def _slices(
        self, reading: list[Generation], following: Following, decoding: int
    ) -> dict[Generation, Feed]:
        """The nearest to its first token goes first, but the oldest always gets a share."""
        left = {one: len(one.tokens) - one.sequence.length for one in reading}
        for follower, (leader, _) in following.items():
            while leader in following:
                leader = following[leader][0]
            if leader in left:
                left[leader] = min(left[leader], len(follower.tokens) - leader.sequence.length)
        budget = max(int(self._tokens_a_second * _SHARED_STEP_S), _LEAST_SHARED_SLICE)
        if not decoding and min(left.values(), default=0) > budget:
            budget = max(int(self._tokens_a_second * _STEP_S), _LEAST_SLICE)
        budget = min(budget, self._engine.max_batch - decoding)
        spare = max(self._engine.max_outputs - decoding - len(reading), 0)
        scored = 1 + spare // max(sum(one.is_scoring for one in reading), 1)
        most = {one: min(len(one.unread), scored if one.is_scoring else budget) for one in reading}
        counts = {one: min(most[one], budget // 4) for one in reading[:1]}
        budget -= sum(counts.values())
        for one in sorted(reading, key=left.__getitem__):
            more = min(most[one] - counts.get(one, 0), budget)
            counts[one], budget = counts.get(one, 0) + more, budget - more
        return {one: _reading(one, one.unread[:count]) for one, count in counts.items() if count}

    def _pinned_feed(self, generation: Generation) -> Feed:
        """A batch's shape decides how it rounds, so it follows from the request alone."""
        if not generation.is_decoding:
            most = self._engine.max_outputs if generation.is_scoring else None
            return _reading(generation, generation.unread[:most])
        guesser = generation.guesser
        guess = guesser.guess(generation.room_to_guess) if guesser else []
        return Feed(generation.sequence, [generation.tokens[-1], *guess], 1 + len(guess))


def _reading(generation: Generation, tokens: list[int]) -> Feed:
    ends_prompt = generation.sequence.length + len(tokens) > generation.graftable
    return Feed(
        generation.sequence, tokens, len(tokens) if generation.is_scoring else int(ends_prompt)
    )
