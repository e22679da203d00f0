"""The guarded mirror of each source table."""
