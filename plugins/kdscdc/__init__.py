"""Debezium change events to tenant-correct PostgreSQL tables and Typesense documents."""
