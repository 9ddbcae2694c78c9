"""`python -m dempt_jax.train`, the same as `dempt train`."""

from dempt_jax.cli.main import run_and_exit

if __name__ == "__main__":
    run_and_exit("train")
