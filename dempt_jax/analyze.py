"""`python -m dempt_jax.analyze`, the same as `dempt analyze`."""

from dempt_jax.cli.main import run_and_exit

if __name__ == "__main__":
    run_and_exit("analyze")
