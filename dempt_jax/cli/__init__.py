"""The commands: their flags, messages and progress bars. Each checks its flags before JAX loads."""
