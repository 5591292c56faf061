"""Seeded synthetic ratings, watchlist events and follows, from the demo's size to 100M rows.

Every item belongs to a topic and every user favours three. Both have a latent vector near their
topics' centres, which decides which items a user picks and how the user rates them. Users mostly
follow users who share their topics. Activity, popularity and follower counts are heavy-tailed.
With `trends`, what a user picks also depends on when, and on the pick before; see trends.py.

Rows are made for a fixed chunk of users at a time, from a seed of that chunk's own, so they do not
depend on how Spark partitions the work.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession

from trustrec_spark.distributed.platform import map_batches
from trustrec_spark.errors import ConfigError
from trustrec_spark.tools.trends import Trends

Kind = Literal["ratings", "events", "trust"]

CHUNK_USERS = 4096
TASTE_DIMENSIONS = 16
TAGS_PER_TOPIC = 4
END_SECONDS = 1_735_689_600  # 2025-01-01
SPAN_SECONDS = 2 * 365 * 86_400
SCHEMAS: dict[Kind, str] = {
    "ratings": "user long, item long, rating double, timestamp timestamp",
    "events": "user long, item long, timestamp timestamp, tag string",
    "trust": "truster long, trustee long",
}
_STREAMS = ("items", "users", *SCHEMAS, "trends")


class Items(NamedTuple):
    topic: np.ndarray
    bias: np.ndarray
    taste: np.ndarray
    centres: np.ndarray
    by_topic: np.ndarray  # item ids, topic after topic
    cumulative: np.ndarray  # along by_topic: the topic, plus the share of its popularity so far
    tag: np.ndarray | None = None  # one of its topic's
    trends: Trends | None = None


class Users(NamedTuple):
    ids: np.ndarray
    favourites: np.ndarray
    bias: np.ndarray
    taste: np.ndarray
    activity: np.ndarray
    joined: np.ndarray


@dataclass(frozen=True)
class Synthetic:
    """A made-up world. Users are 0 to `users` − 1 and items 0 to `items` − 1.

    `topics` should be prime, so that a slice such as `user % 10 == 0` covers all of them.
    With `trends`, items are released over time, rise and fade, and have sequels and a tag.
    """

    users: int = 200_000
    items: int = 30_000
    topics: int = 47
    seed: int = 0
    trends: bool = False

    def __post_init__(self) -> None:
        if self.users < 2 or not 1 <= self.topics <= self.items:
            raise ConfigError("A synthetic world needs two users, and an item for every topic.")

    def frame(self, spark: SparkSession, kind: Kind, rows: int) -> DataFrame:
        """Exactly `rows` rows, made on the executors. Ratings and edges repeat no pair."""
        self._check(kind, rows)

        def generate(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            for batch in batches:
                for chunk in batch.column(0).to_pylist():
                    yield self._chunk(kind, rows, chunk)

        partitions = min(self._chunks, max(2, rows // 1_000_000))
        return map_batches(spark.range(0, self._chunks, 1, partitions), generate, SCHEMAS[kind])

    def table(self, kind: Kind, rows: int) -> pa.Table:
        """The same rows as `frame`, made in this process without Spark."""
        self._check(kind, rows)
        return pa.Table.from_batches([self._chunk(kind, rows, i) for i in range(self._chunks)])

    @property
    def item_topics(self) -> np.ndarray:
        return _items(self).topic

    @property
    def item_tags(self) -> np.ndarray | None:
        """With `trends`, the N of each item's "tagN". Items that share a tag suit one taste."""
        return _items(self).tag

    @property
    def item_trends(self) -> Trends | None:
        return _items(self).trends

    @property
    def _chunks(self) -> int:
        return -(-self.users // CHUNK_USERS)

    def _most_per_user(self, kind: Kind) -> int:
        return max(1, (self.users if kind == "trust" else self.items) // 3)

    def _check(self, kind: Kind, rows: int) -> None:
        most = self.users * self._most_per_user(kind)
        if rows > most:
            raise ConfigError(f"This world holds at most {most:,} rows of {kind}, not {rows:,}.")

    def _random(self, stream: str, chunk: int = 0) -> np.random.Generator:
        return np.random.default_rng([self.seed, _STREAMS.index(stream), chunk])

    def _users(self, chunk: int) -> Users:
        rng = self._random("users", chunk)
        ids = np.arange(chunk * CHUNK_USERS, min(self.users, (chunk + 1) * CHUNK_USERS))
        # Two favourites follow from the id, so like-minded users are found without a lookup.
        favourites = np.stack([ids, ids // self.topics, rng.integers(0, self.topics, len(ids))], 1)
        favourites %= self.topics
        shared = np.einsum("f,ufd->ud", [0.7, 0.4, 0.3], _items(self).centres[favourites])
        return Users(
            ids=ids,
            favourites=favourites,
            bias=rng.normal(0, 0.35, len(ids)),
            taste=(shared + rng.normal(0, 0.7, shared.shape)).astype(np.float32),
            activity=rng.lognormal(0, 1.2, len(ids)),
            joined=END_SECONDS - SPAN_SECONDS * rng.random(len(ids)) ** 0.8,
        )

    def _chunk(self, kind: Kind, rows: int, chunk: int) -> pa.RecordBatch:
        rng, users, items = self._random(kind, chunk), self._users(chunk), _items(self)
        first, last = int(users.ids[0]), int(users.ids[-1]) + 1
        total = rows * last // self.users - rows * first // self.users
        if kind == "trust":
            quota = _quotas(rng, np.sqrt(users.activity), total, self._most_per_user(kind))
            who, trustee = self._distinct_pairs(rng, kind, users, quota)
            return pa.record_batch([users.ids[who], trustee], ["truster", "trustee"])

        quota = _quotas(rng, users.activity, total, self._most_per_user(kind))
        pick = self._timely_rows if self.trends else self._timeless_rows
        who, item, seconds = pick(rng, kind, users, quota)
        order = np.argsort(seconds, kind="stable")  # as a log would have them, not user by user
        who, item = who[order], item[order]
        times = pa.array(seconds[order] * 1_000_000, pa.timestamp("us", "UTC"))
        if kind == "events":
            tag = items.topic[item] * TAGS_PER_TOPIC + rng.integers(0, TAGS_PER_TOPIC, len(item))
            if items.tag is not None:
                tag = np.where(rng.random(len(item)) < 0.8, items.tag[item], tag)
            tags = pa.array([f"tag{i}" for i in range(self.topics * TAGS_PER_TOPIC)]).take(tag)
            return pa.record_batch(
                [users.ids[who], item, times, tags], ["user", "item", "timestamp", "tag"]
            )
        liking = users.bias[who] + items.bias[item] + 0.6 * _affinity(users, who, items, item)
        rating = np.rint(2.9 + liking + rng.normal(0, 0.6, len(item))).clip(1, 5)
        return pa.record_batch(
            [users.ids[who], item, rating, times], ["user", "item", "rating", "timestamp"]
        )

    def _timeless_rows(
        self, rng: np.random.Generator, kind: Kind, users: Users, quota: np.ndarray
    ) -> tuple[np.ndarray, ...]:
        if kind == "ratings":
            who, item = self._distinct_pairs(rng, kind, users, quota)
        else:
            who = np.repeat(np.arange(len(quota)), quota)
            item = self._pick_items(rng, users, who, stray=0.15)
        return who, item, rng.uniform(users.joined[who], END_SECONDS).astype(np.int64)

    def _timely_rows(
        self, rng: np.random.Generator, kind: Kind, users: Users, quota: np.ndarray
    ) -> tuple[np.ndarray, ...]:
        """The time comes first, and then an item that appeals at that time."""
        trends = self.item_trends
        assert trends
        rows, missing, stray = np.empty((3, 0), np.int64), quota, 0.15
        while missing.any():
            who = np.repeat(np.arange(len(quota)), missing)
            seconds = rng.uniform(users.joined[who], END_SECONDS).astype(np.int64)
            item, waiting = np.empty_like(who), np.arange(len(who))
            while len(waiting):  # rejection sampling, which needs no table of items × times
                tries = np.repeat(waiting, max(4096 // len(waiting), 1))
                shown = self._pick_items(rng, users, who[tries], stray)
                taken = rng.random(len(tries)) < trends.appeal(shown, seconds[tries])
                done, first = np.unique(tries[taken], return_index=True)
                item[done], waiting = shown[taken][first], np.setdiff1d(waiting, done, True)
            rows = np.hstack([rows, [who, trends.with_sequels(rng, who, item, seconds), seconds]])
            if kind == "ratings":
                rows = rows[:, np.unique(rows[0] * self.items + rows[1], return_index=True)[1]]
            missing = quota - np.bincount(rows[0], minlength=len(quota))
            stray = min(1.0, stray * 1.3)
        return tuple(rows)

    def _distinct_pairs(
        self, rng: np.random.Generator, kind: Kind, users: Users, quota: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Draws again for what repeats. Users stray further each time, as favourites run out."""
        pick = self._pick_trustees if kind == "trust" else self._pick_items
        width = max(self.users, self.items)
        pairs, missing, stray = np.empty(0, np.int64), quota, 0.15
        while missing.any():
            who = np.repeat(np.arange(len(quota)), missing)
            other = pick(rng, users, who, stray)
            drawn = who * width + other
            if kind == "trust":
                drawn = drawn[other != users.ids[who]]
            pairs = np.sort(np.concatenate([pairs, np.sort(drawn)]), kind="stable")
            pairs = pairs[np.diff(pairs, prepend=-1) > 0]
            missing = quota - np.bincount(pairs // width, minlength=len(quota))
            stray = min(1.0, stray * 1.3)
        return np.divmod(pairs, width)

    def _pick_items(
        self, rng: np.random.Generator, users: Users, who: np.ndarray, stray: float
    ) -> np.ndarray:
        """Shows each user two items, by topic and popularity; the closer to their taste wins."""
        items, n = _items(self), len(who)
        topic = users.favourites[who, rng.choice(3, (2, n), p=[0.5, 0.3, 0.2])]
        topic = np.where(rng.random(n) < stray, rng.integers(0, self.topics, (2, n)), topic)
        place = np.searchsorted(items.cumulative, topic + rng.random((2, n)))
        one, other = items.by_topic[place.clip(max=self.items - 1)]
        lead = _affinity(users, who, items, one) - _affinity(users, who, items, other)
        return np.where(lead + rng.logistic(0, 0.3, n) > 0, one, other)

    def _pick_trustees(
        self, rng: np.random.Generator, users: Users, who: np.ndarray, stray: float
    ) -> np.ndarray:
        """Someone with the same two favourites, the same first one, or anyone. Low ids lead."""
        circle = np.where(rng.random(len(who)) < 0.6, self.topics**2, self.topics)
        circle[rng.random(len(who)) < stray] = 1
        remainder = users.ids[who] % circle
        members = -(-(self.users - remainder) // circle)
        return remainder + circle * (members * rng.random(len(who)) ** 3).astype(np.int64)


@lru_cache(maxsize=1)
def _items(world: Synthetic) -> Items:
    rng = world._random("items")
    topic = rng.permutation(world.items) % world.topics
    centres = rng.normal(0, 1, (world.topics, TASTE_DIMENSIONS))
    taste = 0.6 * centres[topic] + rng.normal(0, 0.8, (world.items, TASTE_DIMENSIONS))
    popularity = (rng.permutation(world.items) + 5.0) ** -1.0
    by_topic = np.argsort(topic, kind="stable")
    cumulative = np.cumsum((popularity / np.bincount(topic, popularity)[topic])[by_topic])
    bias = rng.normal(0, 0.35, world.items)
    items = Items(topic, bias, taste.astype(np.float32), centres, by_topic, cumulative)
    return _with_trends(items, world._random("trends")) if world.trends else items


def _with_trends(items: Items, rng: np.random.Generator) -> Items:
    """Most of what sets an item apart within its topic now comes from its tag."""
    tag = items.topic * TAGS_PER_TOPIC + rng.integers(0, TAGS_PER_TOPIC, len(items.topic))
    of_tags = rng.normal(0, 0.7, (len(items.centres) * TAGS_PER_TOPIC, TASTE_DIMENSIONS))
    taste = 0.6 * items.centres[items.topic] + of_tags[tag] + rng.normal(0, 0.4, items.taste.shape)
    trends = Trends.drawn(rng, items.topic, tag, END_SECONDS - SPAN_SECONDS, END_SECONDS)
    return items._replace(taste=taste.astype(np.float32), tag=tag, trends=trends)


def _affinity(users: Users, who: np.ndarray, items: Items, item: np.ndarray) -> np.ndarray:
    return np.einsum("nd,nd->n", users.taste[who], items.taste[item]) / TASTE_DIMENSIONS**0.5


def _quotas(rng: np.random.Generator, activity: np.ndarray, total: int, most: int) -> np.ndarray:
    """Shares `total` rows among users by activity, giving nobody more than `most`."""
    quota = np.full(len(activity), int(total >= len(activity)))
    while left := total - quota.sum():
        weight = activity * (quota < most)
        quota = np.minimum(quota + rng.multinomial(left, weight / weight.sum()), most)
    return quota
