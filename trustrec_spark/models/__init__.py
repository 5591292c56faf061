"""The estimators, in the style of pyspark.ml."""
