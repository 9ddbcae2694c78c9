"""`python -m dempt_jax.contrastive`, the same as `dempt contrastive`."""

from dempt_jax.cli.main import run_and_exit

if __name__ == "__main__":
    run_and_exit("contrastive")
