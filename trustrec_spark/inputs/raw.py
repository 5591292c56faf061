"""An input as it was read: our column names, the user's values."""

from dataclasses import dataclass, field

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from trustrec_spark.config.sources import Source
from trustrec_spark.errors import InputError

# Set by the reader of delimited text on a row that does not fit the file's header.
MISFIT = "misfit"
EXTRA_FIELDS, OTHER_HEADER = "extra_fields", "other_header"


@dataclass
class Raw:
    name: str  # the config's section
    source: Source
    frame: DataFrame
    their_names: dict[str, str]
    untyped: bool = False  # delimited text, where an id's type has to be inferred
    costly: bool = False  # worth caching once it is parsed
    encoding_unproven: bool = False  # the lines that were sampled were all ASCII
    notes: list[str] = field(default_factory=list)
    _found: dict[str, bool] = field(default_factory=dict)
    _questions: dict[str, Column] = field(default_factory=dict)

    def ask(self, column: str, **questions: Column) -> None:
        """Note conditions to look for in a column. One pass answers all that have been asked."""
        self._questions |= {f"{column} {name}": test for name, test in questions.items()}

    def found(self, column: str, question: str) -> bool:
        """Whether any row meets the condition."""
        if self._questions.keys() - self._found.keys():
            answers = self.frame.agg(*map(F.max, self._questions.values())).collect()[0]
            self._found = dict(zip(self._questions, map(bool, answers), strict=True))
        return self._found[f"{column} {question}"]

    def error(self, column: str, question: str, cause: str) -> InputError:
        """An error that shows a value which meets the condition."""
        rows = self.frame.where(self._questions[f"{column} {question}"])
        example = rows.select(F.col(column).cast("string")).head(1)[0][0]
        return InputError(f"{self.label(column)} holds {example[:80]!r}, {cause}")

    def label(self, column: str) -> str:
        return f"[{self.name}] column `{self.their_names.get(column, column)}`"
