"""The stages, one file a command. They meet only through the run folder."""
