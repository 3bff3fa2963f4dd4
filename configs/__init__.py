"""The experiments that come with jaxcl. Each file's `get_config` is a start for your own."""
