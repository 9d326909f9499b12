"""Each compiled part of `blend`, beside a few lines of NumPy that say what it should do."""

import numpy as np
import pytest
from scipy.special import softmax

from streamproc.axes import blank, resized
from streamproc.learners.balance import HORIZON
from streamproc.learners.blend import bayes, combiner, neighbours, network, trees
from streamproc.learners.blend.members import HABITS
from streamproc.learners.blend.page import Waiting, Window, turn
from streamproc.learners.blend.rows import ONE, RATES, Encoder, Layout, level
from streamproc.learners.random import uniform
from streamproc.steps import PREDICT, Shape
from tests.learners.steps import blobs, delayed

CLASSES = 3
TEXT = np.array([False, True, False])
SHAPE = Shape(TEXT, CLASSES, streams=2, slots=51)
LAYOUT = Layout.of(TEXT, 64)


def paged(steps):
    encoder, window, waiting = (
        blank(kind, LAYOUT.sizes(SHAPE)) for kind in (Encoder, Window, Waiting)
    )
    return turn(encoder, LAYOUT, window, waiting, steps)[0]


def sized(member):
    member = resized(member, {**LAYOUT.sizes(SHAPE), **member.sizes(LAYOUT, CLASSES)})
    if isinstance(member, network.Network):
        member.draw_new_weights(0, 0)
    if isinstance(member, trees.Trees):
        member.describe(LAYOUT)
    return member


@pytest.fixture(scope="module")
def steps():
    x, y = blobs(1100, width=3, spread=2)
    x[:, 1] = (y + np.random.default_rng(0).integers(3, size=len(y))) % 4
    return delayed(x, y, streams=2)


@pytest.fixture(scope="module")
def page(steps):
    return paged(steps)


def votes_of(member, page):
    votes = np.empty((len(page.asked), CLASSES), np.float32)
    member.vote(page, votes)
    return votes


def questions(page):
    """Each row that was asked about, and how many labels had come by then."""
    learned = np.cumsum(page.label != PREDICT)[page.label == PREDICT]
    return zip(page.asked.astype(int), learned, strict=True)


def tents(values, knots, reach):
    """By value and knot: the share that the knot gets."""
    place = np.clip((values + reach) / (2 * reach) * (knots - 1), 0, knots - 1.001)
    return np.maximum(1 - np.abs(place[..., None] - np.arange(knots)), 0)


def unsquashed(cells):
    size = np.abs(cells) / ONE
    return np.sign(cells) * (size + size**2 / 4)


def test_context_is_the_distance_from_the_streams_own_running_means(page):
    first = LAYOUT.values[0]
    values = unsquashed(page.asked[:, first].astype(float))
    means, distances = np.zeros((2, len(RATES))), []
    for row, value in enumerate(values):
        distances.append(value - means[row % 2])
        means[row % 2] += np.maximum(RATES, 1 / (row // 2 + 1)) * distances[-1]
    spread = np.sqrt(np.mean(np.square(distances[2:]), axis=0))
    context = unsquashed(page.asked[-20:, first + 1 : first + 4].astype(float))
    np.testing.assert_allclose(context, distances[-20:] / spread, rtol=0.02, atol=0.01)


def test_a_label_is_learned_with_the_row_that_was_predicted(page):
    np.testing.assert_array_equal(page.rows[: len(page.asked)], page.asked)


class PlainNetwork:
    def __init__(self, compiled):
        self.habits, self.random = compiled.habits, compiled.random.copy()
        self.start = compiled.live.hidden.astype(float)
        self.live = [each.astype(float) for each in compiled.live]
        self.averaged = [each.copy() for each in self.live]
        self.embeddings = compiled.embeddings.astype(float)

    def forward(self, weights, row):
        values = row[LAYOUT.numbers if self.habits.context else LAYOUT.values] / ONE
        knots = tents(values, network.KNOTS, network.REACH)[:, : network.KNOTS * self.habits.curves]
        inputs = np.append(1, np.column_stack([values, knots]))
        levels = [level(*each) for each in enumerate(row[LAYOUT.categories].tolist())]
        activity = np.maximum(inputs @ weights[0] + self.embeddings[levels].sum(axis=0), 0)
        length = values @ values + self.habits.curves * len(values) * 2 / 3
        return softmax(weights[1] @ activity + weights[2]), inputs, levels, activity, length

    def descend(self, row, label):
        chances, inputs, levels, activity, length = self.forward(self.live, row)
        if 1 - chances[label] < network.LEAST_ERROR:
            return
        rate = self.habits.rate / (1 + network.DAMPING * length)
        step = rate * (np.eye(CLASSES)[label] - chances)
        blame = self.habits.hidden_boost * (step @ self.live[1]) * (activity > 0)
        self.live[0] += np.outer(inputs, blame)
        self.live[1] += np.outer(step, activity)
        self.live[2] += step
        self.embeddings[levels] += blame

    def learn(self, page, count):
        habits = self.habits
        draws = [uniform(self.random) ** habits.recency for _ in range(habits.young_replays)]
        for age in [0, *(int(draw * min(habits.span, count)) for draw in draws)]:
            self.descend(page.rows[count - 1 - age], page.labels[count - 1 - age])
        if count % 16 == 0 or count < 64:
            keep = 1 - habits.decay * habits.rate * (1 + habits.replays) * 16
            self.live[0] = self.start + keep * (self.live[0] - self.start)
            self.live[1] *= keep
            for mean, weights in zip(self.averaged, self.live, strict=True):
                mean += min(1, max(16 / habits.averaging, 64 / count)) * (weights - mean)


@pytest.mark.parametrize("name", ["context_curves", "quick"])
def test_a_network_is_gradient_descent_with_replay(page, name):
    page = page._replace(label=page.label[:400])
    habits = HABITS[name]._replace(decay=0.01, span=100)
    compiled = sized(network.Network.empty(habits, 0, 0))
    plain, expected, count = PlainNetwork(compiled), [], 0
    for label in page.label:
        if label == PREDICT:
            expected.append(plain.forward(plain.averaged, page.asked[len(expected)])[0])
        else:
            plain.learn(page, count := count + 1)
    np.testing.assert_allclose(votes_of(compiled, page)[: len(expected)], expected, atol=2e-3)


def test_a_network_stays_finite_at_a_reckless_rate(page):
    habits = HABITS["recent"]._replace(rate=50.0)
    votes = votes_of(sized(network.Network.empty(habits, 0, 0)), page)
    np.testing.assert_allclose(votes.sum(axis=1), 1, atol=1e-5)


def test_neighbours_vote_like_a_search_of_the_latest_rows(page):
    expected = []
    for row, count in questions(page):
        kept = np.arange(max(count - neighbours.KEPT, 0), count)
        gaps = np.abs(page.rows[kept] - row)
        distance = 1 + gaps[:, LAYOUT.values].sum(1) + ONE * (gaps[:, LAYOUT.categories] > 0).sum(1)
        distance = distance * (1 + neighbours.AGEING * (count - 1 - kept))
        nearest = np.argsort(distance)[: neighbours.NEAREST]
        weights = distance[nearest[:1]] / distance[nearest]
        votes = np.bincount(page.labels[kept[nearest]], weights, CLASSES)
        votes = votes + neighbours.PRIOR_VOTES / CLASSES
        expected.append(votes / votes.sum())
    compiled = sized(neighbours.Neighbours.empty())
    np.testing.assert_allclose(votes_of(compiled, page), expected, atol=1e-4)


def test_bayes_multiplies_the_shares_of_each_class_that_match(page):
    shares = tents(page.asked[:, LAYOUT.values] / ONE, bayes.KNOTS, bayes.REACH)
    expected = []
    for number, (row, count) in enumerate(questions(page)):
        fades = count // bayes.FADE_EVERY - np.arange(count) // bayes.FADE_EVERY
        weight = (1 - bayes.FADE_EVERY / bayes.HORIZON) ** fades
        rows = weight[:, None] * np.eye(CLASSES)[page.labels[:count]]
        same = page.rows[:count, LAYOUT.categories] == row[LAYOUT.categories]
        matches = np.hstack([(shares[:count] * shares[number]).sum(axis=2), same]).T @ rows
        usual = (1 + matches.sum(axis=1, keepdims=True)) / (1 + rows.sum())
        factors = (matches + bayes.BORROWED * usual) / (rows.sum(axis=0) + bayes.BORROWED)
        odds = (rows.sum(axis=0) + 1e-3) * factors.prod(axis=0)
        expected.append(odds / odds.sum())
    compiled = sized(blank(bayes.Bayes))
    np.testing.assert_allclose(votes_of(compiled, page), expected, atol=1e-4)


def test_trees_refit_in_even_slices_and_serve_only_when_done(page):
    member = sized(trees.Trees.empty())
    member.review(Window(np.array([1024]), page.rows, page.labels), weight=1.0)
    refit, done = member.booster.refit, [0]
    turn_about = page._replace(label=np.array([PREDICT, 0], np.int32), asked=page.asked[:1])
    for _ in range(1024 // 8):
        np.testing.assert_allclose(votes_of(member, turn_about), 1 / CLASSES)
        done.append(int(refit.units_done[0]))
    assert np.diff(done).max() == 1
    truth = page.labels[: len(page.asked)]
    assert np.mean(votes_of(member, page).argmax(axis=1) == truth) > 0.85


@pytest.mark.parametrize(("weight", "refits"), [(0.5, 5), (0.01, 12 // trees.LONGEST_REST)])
def test_trees_rest_unless_they_earn_weight(page, weight, refits):
    member = sized(trees.Trees.empty())
    for intervals in range(2, 14):
        member.review(Window(np.array([intervals * trees.INTERVAL]), *page[-2:]), weight)
    assert member.refits[0] == refits


def test_the_combiner_is_a_pool_corrected_by_a_kalman_filter(steps, page):
    random, truth = np.random.default_rng(0), page.labels[: len(page.asked)]
    skill = np.array([2, 1.5, 0])[:, None, None] * np.eye(CLASSES)[truth]
    votes = softmax(skill + random.normal(size=skill.shape), axis=2).astype(np.float32)
    variance = np.array([combiner.MEMBER_VARIANCE] * 3 + [combiner.POOL_VARIANCE])
    loss, correction, covariance = np.full(3, 0.01), np.zeros(4), np.diag(variance)
    counts, ballots, expected = np.zeros(CLASSES), {}, []
    for label, slot in zip(steps.label, steps.slot, strict=True):
        share = (counts + 1) / (counts + 1).sum()
        weight = loss**-combiner.SHARPNESS / np.sum(loss**-combiner.SHARPNESS)
        if label == PREDICT:
            ballots[slot] = 1 + votes[:, len(expected)] / (combiner.FLOOR * share)
        terms = np.log([*ballots[slot], weight @ ballots[slot]])
        chances = softmax(np.log(share) + terms[-1] + correction @ terms)
        if label == PREDICT:
            expected.append(chances)
            continue
        wrong = 1 - chances[label]
        slope = (terms[:, label] - terms @ chances) / wrong
        precision = max(chances[label], wrong) * wrong * np.outer(slope, slope)
        covariance = np.linalg.inv(np.linalg.inv(covariance) + precision)
        correction += wrong * covariance @ slope - combiner.FADE * correction
        covariance += 2 * combiner.FADE * (np.diag(variance) - covariance)
        missed = np.log(1 + 1 / (combiner.FLOOR * share[label])) - terms[:3, label]
        loss += (np.maximum(missed, 0) + combiner.LEAST_LOSS - loss) / combiner.LOSS_HORIZON
        counts = counts * (1 - 1 / HORIZON) + np.eye(CLASSES)[label]
    sizes = SHAPE.sizes | combiner.Combiner.sizes(3)
    compiled, out = resized(combiner.Combiner.empty(3, trend=False), sizes), np.empty_like(votes[0])
    combiner.combine(compiled, steps, np.ones(len(steps.label), np.bool_), votes, out)
    np.testing.assert_allclose(out, expected, atol=2e-3)
    assert compiled.record.weight[0] > compiled.record.weight[1] > 10 * compiled.record.weight[2]
