"""`python -m dempt_jax.prepare`, the same as `dempt prepare`."""

from dempt_jax.cli.main import run_and_exit

if __name__ == "__main__":
    run_and_exit("prepare")
