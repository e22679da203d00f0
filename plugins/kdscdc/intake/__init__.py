"""SQS, Kafka, replication slots and files into landing, where messages are stored before their queue forgets them.

Start at `landing.py`. `transport.py` says what it needs from a queue, which `sqs.py`, `kafka.py` and `slot.py` give,
and `files.py` reads files. `batches.py`, `offsets.py`, `slot_states.py`, `polls.py` and `exclusions.py` keep the
records, and `sieves.py` narrows a search of stored messages.
"""
