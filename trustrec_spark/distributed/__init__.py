"""Moving arrays through classic Spark and Connect. Knows no model."""
