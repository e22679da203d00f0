"""From changed keys to targets: scope, strategies, refresh and verify."""
