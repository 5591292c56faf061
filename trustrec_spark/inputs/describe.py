"""What the inputs hold, as `trustrec check` prints it."""

from datetime import UTC, datetime, timedelta

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from trustrec_spark.inputs.load import Inputs

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def describe(inputs: Inputs) -> list[tuple[str, str]]:
    """(label, text) lines. This takes passes over the data that a run does not need."""
    counts, pairs = inputs.counts, inputs.pairs().distinct()
    cells, users, items = pairs.agg(
        F.count("*"), F.count_distinct("user"), F.count_distinct("item")
    ).collect()[0]
    user_type, item_type = (kind for _, kind in pairs.dtypes)
    lines = []
    if inputs.rating_scale:
        repeats = f"{counts['ratings.repeated_pairs']:,} repeat a pair"
        lines += [("ratings", f"{counts['ratings']:,} rows; {repeats}"), ("values", inputs.values)]
    if inputs.events is not None:
        signals = "".join(f", with {column}" for column in inputs.events.columns[2:])
        lines.append(("events", f"{counts['events']:,} rows{signals}"))
    lines += [
        ("users", f"{users:,} ({user_type} ids)"),
        ("items", f"{items:,} ({item_type} ids)"),
        ("sparsity", f"{1 - cells / (users * items):.3%} ({cells:,} pairs)"),
    ]
    if inputs.time_range:
        first, last = (_EPOCH + timedelta(seconds=time) for time in inputs.time_range)
        lines.append(("times", f"{first:%Y-%m-%d} to {last:%Y-%m-%d}"))
    if inputs.trust is not None:
        covered = counts["trust.covered_users"]
        lines += [
            (
                "trust",
                f"{counts['trust']:,} edges; {counts['trust.repeated_edges']:,} repeats merged",
            ),
            (
                "trust covers",
                f"{covered:,} of {users:,} users ({covered / users:.1%}), of whom "
                f"{counts['trust.trusting_users']:,} trust someone; "
                f"{counts['trust.unknown_users']:,} more are known only from the graph",
            ),
        ]
    lookups = {"catalogue": inputs.items, "allowed": inputs.allow, "blocked": inputs.block}
    for label, frame in lookups.items():
        if frame is not None:
            lines.append((label, f"{_items_among(frame, inputs):,} of the {items:,} items"))
    if inputs.exclude is not None:
        lines.append(("excluded", f"{counts['lists.exclude']:,} rows"))
    lines += [("set aside", f"{count:,} {reason}") for reason, count in inputs.set_aside.items()]
    return lines + [("note", note) for note in inputs.notes]


def _items_among(listed: DataFrame, inputs: Inputs) -> int:
    return inputs.pairs().select("item").distinct().join(listed, "item", "left_semi").count()
