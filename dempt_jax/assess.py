"""`python -m dempt_jax.assess`, the same as `dempt assess`."""

from dempt_jax.cli.main import run_and_exit

if __name__ == "__main__":
    run_and_exit("assess")
