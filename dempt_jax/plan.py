"""`python -m dempt_jax.plan`, the same as `dempt plan`."""

from dempt_jax.cli.main import run_and_exit

if __name__ == "__main__":
    run_and_exit("plan")
