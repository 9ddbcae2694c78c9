"""`python -m dempt_jax.serve`, the same as `dempt serve`."""

from dempt_jax.cli.main import run_and_exit

if __name__ == "__main__":
    run_and_exit("serve")
