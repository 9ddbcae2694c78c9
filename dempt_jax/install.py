"""`python -m dempt_jax.install`, the same as `dempt install`."""

from dempt_jax.cli.main import run_and_exit

if __name__ == "__main__":
    run_and_exit("install")
