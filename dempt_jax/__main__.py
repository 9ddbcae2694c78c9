"""`python -m dempt_jax`, the same as `dempt`."""

import sys

from dempt_jax.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
