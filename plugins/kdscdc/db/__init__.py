"""The warehouse: connections, locks, SQL files, migrations and derived tables."""
