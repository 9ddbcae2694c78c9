"""`python -m dempt_jax.align`, the same as `dempt align`."""

from dempt_jax.cli.main import run_and_exit

if __name__ == "__main__":
    run_and_exit("align")
