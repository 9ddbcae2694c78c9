"""`python -m dempt_jax.evaluate`, the same as `dempt evaluate`."""

from dempt_jax.cli.main import run_and_exit

if __name__ == "__main__":
    run_and_exit("evaluate")
