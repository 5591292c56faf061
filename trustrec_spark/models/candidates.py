"""Which items a list may hold."""

from dataclasses import dataclass
from functools import reduce

import numpy as np
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from trustrec_spark.blocks.dataset import PackedRatings
from trustrec_spark.blocks.id_types import as_id
from trustrec_spark.columns import require_columns
from trustrec_spark.distributed.transport import collect_table
from trustrec_spark.errors import ConfigError, InputError
from trustrec_spark.models.params import list_length
from trustrec_spark.numerics.ids import array_of
from trustrec_spark.numerics.item_index import Rules


@dataclass(frozen=True)
class Candidates:
    """These apply before the cut, so lists stay full, and to fallback lists too.

    Columns are named as in the model (`userCol`, `itemCol`), or `user` and `item`.
    """

    allow: DataFrame | None = None  # item: list only these
    block: DataFrame | None = None  # item: never list these
    exclude: DataFrame | None = None  # user, item: not for that user
    keepSeen: bool = False
    categories: DataFrame | None = None  # item, category
    maxPerCategory: int | None = None  # items without a category are not capped

    def __post_init__(self) -> None:
        if (self.categories is None) != (self.maxPerCategory is None):
            raise ConfigError("Give `categories` and `maxPerCategory` together.")
        if self.maxPerCategory is not None:
            list_length(self.maxPerCategory, "maxPerCategory")

    def rules(self, data: PackedRatings, item_column: str) -> Rules:
        """Read the frames about items, in one Spark job."""
        frames = []
        for name, frame in (
            ("allow", self.allow),
            ("block", self.block),
            ("categories", self.categories),
        ):
            if frame is not None:
                role = f"`{name}` rows"
                item = as_id(frame, _named(frame, item_column, "item"), role, data.item_type)
                category = F.lit(None).cast("string")
                if name == "categories":
                    require_columns(frame, role, "category")
                    category = F.col("category").cast("string")
                frames.append(
                    frame.select(
                        F.lit(name).alias("frame"), item.alias("item"), category.alias("category")
                    )
                )
        rows = (
            collect_table(reduce(lambda one, other: one.union(other), frames)) if frames else None
        )
        allowed = np.full(len(data.catalog), self.allow is None)
        groups = np.full(len(data.catalog), -1)
        if rows is not None:
            items, names = data.catalog.places(rows["item"]), np.asarray(rows["frame"])
            allowed[items[(items >= 0) & (names == "allow")]] = True
            allowed[items[(items >= 0) & (names == "block")]] = False
            codes = np.asarray(array_of(rows, "category").dictionary_encode().indices.fill_null(-1))
            items, codes = (column[(items >= 0) & (codes >= 0)] for column in (items, codes))
            groups[items] = codes
            if len(torn := items[groups[items] != codes]):
                raise InputError(
                    f"Item {data.catalog.ids[torn[0]].as_py()!r} has several categories. "
                    "A cap needs one for each item."
                )
        return Rules(allowed, groups, self.maxPerCategory, self.keepSeen)

    def excluded(self, data: PackedRatings, user_column: str, item_column: str) -> DataFrame | None:
        if (frame := self.exclude) is None:
            return None
        user = as_id(frame, _named(frame, user_column, "user"), "`exclude` rows", data.user_type)
        item = as_id(frame, _named(frame, item_column, "item"), "`exclude` rows", data.item_type)
        return frame.select(user.alias("user"), item.alias("item")).dropna()


def _named(frame: DataFrame, preferred: str, plain: str) -> str:
    return preferred if preferred in frame.columns or plain not in frame.columns else plain
