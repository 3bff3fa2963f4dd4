"""From files and arrays to pixels of one shape."""
