"""The TOML config and its schema."""
