"""An input as it was read: our column names, the user's values."""

from dataclasses import dataclass, field

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from trustrec_spark.config.sources import Source
from trustrec_spark.errors import InputError
from trustrec_spark.inputs.listing import Listing

# A column that readers of text set on a line that does not fit its file.
MISFIT = "misfit"
EXTRA_FIELDS, OTHER_HEADER, BAD_JSON = "extra_fields", "other_header", "bad_json"


@dataclass
class Raw:
    name: str  # the config's section
    source: Source
    frame: DataFrame
    their_names: dict[str, str]
    untyped: bool = False  # delimited text, where an id's type has to be inferred
    costly: bool = False  # held once it is parsed; other inputs are held as they are read
    encoding_unproven: bool = False  # the lines that were sampled were all ASCII
    listing: Listing | None = None  # its files before the read, unless they never change
    notes: list[str] = field(default_factory=list)
    _forms: list[tuple[str, list[str], Column]] = field(default_factory=list)
    _found: set[tuple[str, str]] | None = None

    def ask(self, column: str, **forms: Column) -> None:
        """Note forms to look for in a column. A value has the first form whose condition holds."""
        bit = F.when(F.col(column).isNull(), 0)
        for at, condition in enumerate(forms.values()):
            bit = bit.when(condition, 1 << at)
        self._forms.append((column, list(forms), bit))

    def found(self, column: str, form: str) -> bool:
        """Whether any value has the form. The first call makes one pass for all that was asked."""
        if self._found is None:
            seen = self.frame.agg(*(F.bit_or(bit) for _, _, bit in self._forms)).collect()[0]
            self._found = {
                (name, each)
                for (name, forms, _), bits in zip(self._forms, seen, strict=True)
                for at, each in enumerate(forms)
                if (bits or 0) >> at & 1
            }
        return (column, form) in self._found

    def error(self, column: str, form: str, cause: str) -> InputError:
        """An error that shows a value of the form."""
        (has_form,) = (
            bit == 1 << forms.index(form)
            for name, forms, bit in self._forms
            if name == column and form in forms
        )
        example = self.frame.where(has_form).select(F.col(column).cast("string")).head(1)[0][0]
        return InputError(f"{self.label(column)} holds {example[:80]!r}, {cause}")

    def label(self, column: str) -> str:
        return f"[{self.name}] column `{self.their_names.get(column, column)}`"
