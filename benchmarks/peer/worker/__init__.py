"""The part of the peer that runs in the peer's virtual environment."""
