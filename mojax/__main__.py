"""`python -m mojax` is the `mojax` command."""

import sys

from mojax.host.cli import main

if __name__ == "__main__":
    sys.exit(main())
