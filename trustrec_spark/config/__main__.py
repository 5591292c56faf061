"""Prints docs/config.md."""

from trustrec_spark.config.reference import reference_page

print(reference_page(), end="")
