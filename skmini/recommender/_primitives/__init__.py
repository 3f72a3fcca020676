"""Top-k selection and accumulators for the kernels."""
