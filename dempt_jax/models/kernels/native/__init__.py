"""C++ kernels for CPUs behind `jax.ffi`, and the layout of the weights that they read."""
