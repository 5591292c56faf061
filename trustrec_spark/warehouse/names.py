"""The tables and views of one schema, and which of them trustrec created."""

from pyspark.sql import SparkSession

from trustrec_spark.columns import quoted
from trustrec_spark.errors import WarehouseError
from trustrec_spark.warehouse.records import LAYOUT, require_known_layout
from trustrec_spark.warehouse.views import digest

_MARK = "trustrec.layout"


def marked(**properties: str) -> str:
    """The clause that marks a table or view as trustrec's."""
    pairs = {_MARK: LAYOUT} | {f"trustrec.{name}": value for name, value in properties.items()}
    return f"TBLPROPERTIES ({', '.join(f'{k!r} = {str(v)!r}' for k, v in pairs.items())})"


class Names:
    def __init__(self, spark: SparkSession, schema: str, views_apart: bool = False) -> None:
        """`views_apart` is for catalogs whose SHOW TABLES leaves out the views."""
        self._spark, self._schema, self._views_apart = spark, schema, views_apart
        self._properties: dict[str, dict[str, str]] = {}
        self.reload()

    def reload(self) -> None:
        commands = ["TABLES", "VIEWS"] if self._views_apart else ["TABLES"]
        listings = (self._spark.sql(f"SHOW {what} IN {self._schema}") for what in commands)
        self.existing = {row[1] for rows in listings for row in rows.collect() if not row[2]}

    def full(self, name: str) -> str:
        return f"{self._schema}.{quoted(name)}"

    def properties(self, name: str, fresh: bool = False) -> dict[str, str]:
        if fresh or name not in self._properties:
            rows = self._spark.sql(f"SHOW TBLPROPERTIES {self.full(name)}").collect()
            self._properties[name] = {row[0]: row[1] for row in rows}
        return self._properties[name]

    def is_ours(self, name: str) -> bool:
        return _MARK in self.properties(name)

    def claim(self, name: str) -> bool:
        """Whether `name` exists. Refuses a name that someone else has taken."""
        if name not in self.existing:
            return False
        if not self.is_ours(name):
            raise WarehouseError(
                f"{self.full(name)} exists and trustrec did not create it, so it is left alone. "
                "Rename it, or give the warehouse a schema of its own."
            )
        require_known_layout(int(self.properties(name)[_MARK]))
        return True

    def set_view(self, name: str, query: str) -> None:
        # The alias names the query, and unlike a property it changes in the same step.
        alias, view = f"trustrec_{digest(query)}", self.full(name)
        query = f"SELECT * FROM ({query}) AS {alias}"
        create = f"{view} {marked()} AS {query}"
        if not self.claim(name):
            self._spark.sql(f"CREATE VIEW IF NOT EXISTS {create}")
            self.existing.add(name)
        elif alias not in self._spark.sql(f"SHOW CREATE TABLE {view}").collect()[0][0]:
            # A Hive metastore replaces by dropping first, and Iceberg cannot alter a query.
            replace = f"CREATE OR REPLACE VIEW {create}"
            self._spark.sql(replace if self._views_apart else f"ALTER VIEW {view} AS {query}")
