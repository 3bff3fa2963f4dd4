"""Files, formats and folders: all that jaxcl keeps on a disk or in a bucket."""
