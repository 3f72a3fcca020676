"""Top-k selection and row layouts that every index uses."""
