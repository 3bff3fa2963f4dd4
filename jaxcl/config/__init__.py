"""The whole experiment's settings, and how they are read."""
