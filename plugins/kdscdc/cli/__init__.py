"""The kdscdc command."""
