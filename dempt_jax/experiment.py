"""`python -m dempt_jax.experiment`, the same as `dempt experiment`."""

from dempt_jax.cli.main import run_and_exit

if __name__ == "__main__":
    run_and_exit("experiment")
