"""`python -m jaxcl`."""

import sys

from jaxcl.cli import main

sys.exit(main())
