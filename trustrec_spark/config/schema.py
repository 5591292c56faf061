"""The config file. docs/config.md is generated from this: `python -m trustrec_spark.config`."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, PrivateAttr, SecretStr, model_validator

from trustrec_spark.config.parameters import (
    BlockParameters,
    NeighbourParameters,
    TrustSVDParameters,
    WeightedRatingsConfig,
    WSRecParameters,
)
from trustrec_spark.config.section import Location, Section, key
from trustrec_spark.config.sources import (
    EventsSource,
    ItemListSource,
    ItemsSource,
    PairListSource,
    RatingsSource,
    TrustSource,
)

ModelName = Literal[
    "trustsvd", "weighted_rating", "most_popular", "trending", "upcc", "ipcc", "wsrec"
]
Share = Annotated[float, Field(gt=0, lt=1)]


class PseudoRatingsConfig(Section):
    """How events become ratings."""

    quality_weight: float = key(1.0, "α, the weight of the item's weighted rating.", ge=0)
    recency_weight: float = key(1.0, "β, the weight of how recent the event is.", ge=0)
    tag_weight: float = key(1.0, "γ, the weight of the user's liking for the tags.", ge=0)
    strength_weight: float = key(1.0, "δ, the weight of event counts and types.", ge=0)
    half_life_days: float | None = key(
        None, "Half-life of recency. By default each user's median age of items.", gt=0
    )


class _JobParameters(Section):
    name: ModelName = key("trustsvd", "Which model.")
    warm_start: bool = key(True, "Start from the last published run's model.")
    cold_start_every: int = key(
        14, "Every so many runs start cold, so that training chooses its settings anew.", ge=1
    )


class ModelConfig(
    WSRecParameters, NeighbourParameters, BlockParameters, TrustSVDParameters, _JobParameters
):
    """The model that is published. Keys left out adapt to the data."""

    @model_validator(mode="after")
    def _trains(self) -> Self:
        if not self.max_iter:
            raise ValueError("`max_iter` must be at least 1")
        return self


class EvaluationConfig(Section):
    """The hold-out that every run is measured on."""

    split: Literal["auto", "time", "random"] = key(
        "auto", "`auto` splits by time where there are timestamps, else by a seeded hash."
    )
    holdout: float | None = key(
        None,
        "Share of the rows that is held out. By default a time split takes the latest days that "
        "test 1,000 users with a history, up to 20%, and a random split takes 20%.",
        gt=0,
        lt=1,
    )
    k: int = key(10, "List length for the ranking metrics.", ge=1)
    seed: int = key(0, "Seed of the random split.")
    light_history: int = key(10, "Light users have at most this many training rows.", ge=1)
    compare: list[ModelName] = key([], "Models to evaluate besides the baselines.")
    trust_gain: bool = key(False, "Also train without trust, and report what trust added.")


class ListsConfig(Section):
    """The published lists."""

    n: int = key(10, "Items per user.", ge=1)
    fallback: Literal["auto", "trending", "popular", "weighted_rating"] = key(
        "auto",
        "For users without history or trust. `auto` is `trending`, or `popular` without times, "
        "unless the weighted rating does better on the hold-out.",
    )
    allow: ItemListSource | None = key(None, "An input of the only items that may be listed.")
    block: ItemListSource | None = key(None, "An input of items that are never listed.")
    exclude: PairListSource | None = key(None, "An input of (user, item) pairs never listed.")
    keep_seen: bool = key(False, "List items that the user already has. A time split tests them.")
    max_per_category: int | None = key(None, "Cap per `category` of `[items]`.", ge=1)
    reasons: Literal["none", "counts", "names"] = key(
        "none", "Publish reasons. `names` reveals which trusted users chose an item."
    )
    similar_items: int = key(0, "Similar items to publish per item.", ge=0)


class WarehouseConfig(Section):
    """Where the tables are published. See [Warehouse](warehouse.md)."""

    path: Location | None = key(None, "A local folder, with the embedded catalog in it.")
    # pydantic's BaseModel has a method called `schema`.
    schema_name: str | None = key(
        None, "`schema` or `catalog.schema`, in place of `path`.", alias="schema"
    )
    format: Literal["parquet", "delta", "iceberg"] | None = key(
        None, "Format of a new warehouse in `schema`. By default what its catalog is made for."
    )
    keep_runs: int = key(3, "Published runs whose tables are kept, for rollback.", ge=2)
    dead_after_hours: float = key(
        24.0, "An unfinished run on another machine counts as dead after this long.", gt=0
    )

    @model_validator(mode="after")
    def _one_place(self) -> Self:
        if self.path and self.schema_name:
            raise ValueError("give either `path` or `schema`")
        if self.path and ("://" in self.path or self.path.startswith("dbfs:")):
            raise ValueError("`path` must be a local folder; for remote storage give `schema`")
        if self.path and self.format not in (None, "parquet"):
            raise ValueError(f"{self.format} tables need a catalog: give `schema`, not `path`")
        return self


class GateConfig(Section):
    """What stops a run from being published. See [The nightly refresh](nightly.md)."""

    enabled: bool = key(True, "Whether the gate is on.")
    max_input_drop: float = key(
        0.2,
        "Share of the users, pairs or lists that may be lost within a week of runs.",
        ge=0,
        le=1,
    )
    max_list_drop: float = key(
        0.4,
        "Share that may be lost of the items that may be listed, of `lists.block` or of "
        "`lists.exclude`.",
        ge=0,
        le=1,
    )
    max_ndcg_drop: float = key(0.3, "Share by which NDCG may fall.", ge=0, le=1)
    max_rmse_rise: float = key(0.2, "Share by which RMSE may rise.", ge=0)
    min_pairs_kept: float = key(
        0.8,
        "With a smaller share of the last run's (user, item) pairs, ids count as scrambled. "
        "`0` where each night's input is all new and has no times.",
        ge=0,
        le=1,
    )
    max_stale_days: float | None = key(
        None, "Days that a feed may go without new rows. By default three usual pauses.", gt=0
    )


class PostgresConfig(Section):
    """A PostgreSQL copy of the published tables, for serving. Needs the extra `postgres`."""

    url: str = key(..., "`postgresql://user@host:port/database`.", pattern="^postgres(ql)?://")
    password: SecretStr | None = key(None, 'Only as `"${NAME}"`, from the environment.')
    schema_name: str = key("public", "Schema of the tables.", alias="schema")
    tables: list[str] | None = key(None, "The tables to copy. By default all but `pseudo_ratings`.")


class MlflowConfig(Section):
    """Logging of parameters and metrics to MLflow."""

    tracking_uri: str | None = key(None, "By default MLflow's own.")
    experiment: str = key("trustrec", "Name of the experiment.")


class TuneConfig(Section):
    """`trustrec tune`."""

    search: Literal["optuna", "grid"] = key("optuna", "How settings are chosen.")
    trials: int = key(20, "Number of Optuna trials.", ge=1)
    metric: Literal["ndcg", "precision", "recall", "map", "hit_rate", "rmse", "mae"] = key(
        "ndcg", "What is optimised."
    )
    validation: Literal["auto", "time", "kfold"] = key(
        "auto", "`auto` validates by time where the job splits by time, else by k-fold."
    )
    folds: int = key(3, "Folds of k-fold validation.", ge=2)
    space: dict[str, list[int | float]] = key(
        {}, "Values to try for keys of `[model]`, such as `{ rank = [16, 64] }`."
    )


class StudyConfig(Section):
    """`trustrec study`."""

    min_items: int = key(1, "Only users with at least this many items take part.", ge=1)
    ratios: list[Share] = key(
        [0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9],
        "Shares of each user's items to train on.",
        min_length=1,
    )
    seeds: list[int] = key([0, 1, 2], "The sweep is repeated with each seed.", min_length=1)
    reg_params: list[Annotated[float, Field(ge=0)]] = key(
        [0.01, 0.1, 0.4, 1.0], "Values of λ in the grid. `[]` skips the grid."
    )
    trust_reg_params: list[Annotated[float, Field(ge=0)]] = key(
        [0.0, 0.1, 0.5, 1.0], "Values of λ_t in the grid."
    )
    folds: int = key(10, "Folds of the grid's cross-validation.", ge=2)


class Config(Section):
    """A whole config file."""

    ratings: RatingsSource | None = None
    events: EventsSource | None = None
    items: ItemsSource | None = None
    trust: TrustSource | None = None
    weighted_ratings: WeightedRatingsConfig = Field(default_factory=WeightedRatingsConfig)
    pseudo_ratings: PseudoRatingsConfig = Field(default_factory=PseudoRatingsConfig)
    model: ModelConfig = Field(default_factory=ModelConfig)
    evaluation: EvaluationConfig = Field(default_factory=EvaluationConfig)
    lists: ListsConfig = Field(default_factory=ListsConfig)
    warehouse: WarehouseConfig = Field(default_factory=WarehouseConfig)
    gate: GateConfig = Field(default_factory=GateConfig)
    postgres: PostgresConfig | None = None
    mlflow: MlflowConfig | None = None
    spark: dict[str, str | int | float | bool] = key(
        {}, 'Settings for a session that trustrec starts, such as `"spark.driver.memory" = "8g"`.'
    )
    tune: TuneConfig = Field(default_factory=TuneConfig)
    study: StudyConfig = Field(default_factory=StudyConfig)

    # For each key whose value came from the environment: its `${NAME}` text, and that value.
    _templates: dict[tuple[str, ...], tuple[Any, Any]] = PrivateAttr(default_factory=dict)

    def __repr_args__(self) -> Any:
        """Only which sections are set: a notebook shows this, and a URL may hold a password."""
        return [(None, sorted(self.model_fields_set))]

    @model_validator(mode="after")
    def _has_feedback(self) -> Self:
        if self.ratings is None and self.events is None:
            raise ValueError("there is nothing to learn from: add [ratings] or [events]")
        if self.model.name != "trustsvd" and (
            self.lists.reasons != "none" or self.lists.similar_items
        ):
            raise ValueError('lists.reasons and lists.similar_items need model.name = "trustsvd"')
        if self.lists.max_per_category and self.items is None:
            raise ValueError("lists.max_per_category needs [items] with a `category` column")
        return self
