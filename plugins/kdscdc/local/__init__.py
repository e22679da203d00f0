"""The one-machine stack and the traffic simulator."""
