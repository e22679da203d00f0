"""Debezium's messages, with no I/O: envelopes, positions and values."""
