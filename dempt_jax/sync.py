"""`python -m dempt_jax.sync`, the same as `dempt sync`."""

from dempt_jax.cli.main import run_and_exit

if __name__ == "__main__":
    run_and_exit("sync")
