"""The sections that say where an input is and how its columns are named."""

from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, SecretStr, StrictInt, model_validator

from trustrec_spark.config.parameters import ValueParameters
from trustrec_spark.config.section import Location, Section, key

Format = Literal["csv", "json", "parquet", "orc", "delta"]
_DATE = ("timestamp", "year", "month", "day")


class Jdbc(Section):
    """A database to read from. Its JDBC driver must be on Spark's class path."""

    url: str = key(..., "JDBC URL, such as `jdbc:postgresql://db/shop`.")
    table: str | None = key(None, "Table or view, as `name` or `schema.name`.")
    query: str | None = key(None, "A SELECT statement, in place of `table`.")
    user: str | None = key(None, "Database user.")
    password: SecretStr | None = key(None, 'Only as `"${NAME}"`, from the environment.')
    options: dict[str, str | int | bool] = key(
        {}, "Spark's other JDBC options, such as `driver` or `partitionColumn`."
    )

    @model_validator(mode="after")
    def _table_or_query(self) -> Self:
        if (self.table is None) == (self.query is None):
            raise ValueError("give exactly one of `table` and `query`")
        return self


class Source(Section):
    """Keys that every input takes."""

    required: ClassVar[tuple[str, ...]]
    optional: ClassVar[tuple[str, ...]] = ()
    # What the columns after the required ones mean in a file without a header.
    then_by_position: ClassVar[tuple[str, ...]] = ()

    path: Location | None = key(None, "A file, folder or glob, anywhere that Spark can read.")
    table: str | None = key(
        None, "A catalog table: `name`, `schema.name` or `catalog.schema.name`."
    )
    jdbc: Jdbc | None = key(None, "A database; see below.")
    columns: dict[str, str | Annotated[StrictInt, Field(ge=1)]] = key(
        {},
        "Your name for a column, or its position from 1, where it differs. "
        '`""` ignores an optional column.',
    )
    format: Format | None = key(None, "Found from the files. `csv` is any delimited text.")
    delimiter: str | None = key(None, "Found from the first lines.", min_length=1)
    header: bool | None = key(None, "Whether a text file names its columns. Found from the file.")
    encoding: Literal["utf-8", "utf-16", "windows-1252", "latin-1"] | None = key(
        None, "Found from the first lines."
    )
    decimal: Literal[".", ","] | None = key(
        None, "The decimal mark. Needed only where the numbers leave it open, as `1,234` does."
    )
    date_order: Literal["dmy", "mdy"] | None = key(
        None, "Needed only where the dates leave it open, as `01/02/2024` does."
    )
    timestamp_format: str | None = key(
        None,
        "For times in an unusual form: a Spark datetime pattern such as `d MMM yyyy`, "
        "`spreadsheet` for serial day numbers, or `epoch`.",
    )
    text_ids: bool = key(False, "Keep ids as text even where all of them are integers.")
    max_set_aside: float = key(
        0.05, "The run fails when more than this share of the rows is unusable.", ge=0, le=1
    )

    @model_validator(mode="after")
    def _one_place_and_known_columns(self) -> Self:
        if sum(place is not None for place in (self.path, self.table, self.jdbc)) != 1:
            raise ValueError("give exactly one of `path`, `table` and `jdbc`")
        known = self.required + self.optional
        for name, theirs in self.columns.items():
            if name not in known:
                raise ValueError(
                    f'`columns` has the unknown key `{name}`; write ours = "yours", '
                    f"where ours is one of {', '.join(known)}"
                )
            if theirs == "" and name in self.required:
                raise ValueError(f"the column `{name}` cannot be left out")
        return self


class TaggedSource(Source):
    tag_delimiter: str | None = key(
        None,
        "What separates tags in one value. By default `|`, and in a `tags` column also `,` and "
        '`;`. `""` never splits.',
    )


class RatingsSource(ValueParameters, Source):
    """Ratings, counts or likes, on any scale. See [Kind and scale](inputs.md#kind-and-scale)."""

    required = ("user", "item", "rating")
    optional = _DATE
    then_by_position = ("timestamp",)


class EventsSource(TaggedSource):
    """Implicit feedback: watchlists, plays, views, purchases."""

    required = ("user", "item")
    optional = (*_DATE, "tag", "tags", "count", "type")
    then_by_position = ("timestamp", "tag")

    weights: dict[str, Annotated[float, Field(ge=0)]] = key(
        {},
        "The weight of each value of the `type` column, such as `{ view = 1, buy = 5 }`. "
        "Types of weight 0 are left out.",
    )


class ItemsSource(TaggedSource):
    """The catalogue: names, categories, tags and average ratings."""

    required = ("item",)
    optional = ("name", "category", "tag", "tags", "mean_rating", "votes")
    then_by_position = ("name", "tags")


class TrustSource(Source):
    """Who follows whom."""

    required = ("truster", "trustee")
    optional = ("weight", *_DATE)
    then_by_position = ("weight", "timestamp")

    mutual: bool = key(False, "Each edge holds both ways, as a friendship listed once does.")


class ItemListSource(Source):
    """A set of items."""

    required = ("item",)


class PairListSource(Source):
    """A set of (user, item) pairs."""

    required = ("user", "item")
