"""`python -m dempt_jax.export`, the same as `dempt export`."""

from dempt_jax.cli.main import run_and_exit

if __name__ == "__main__":
    run_and_exit("export")
