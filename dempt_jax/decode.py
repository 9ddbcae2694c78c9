"""`python -m dempt_jax.decode`, the same as `dempt decode`."""

from dempt_jax.cli.main import run_and_exit

if __name__ == "__main__":
    run_and_exit("decode")
