"""`python -m dempt_jax.score`, the same as `dempt score`."""

from dempt_jax.cli.main import run_and_exit

if __name__ == "__main__":
    run_and_exit("score")
