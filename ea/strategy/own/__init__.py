"""A user's strategy file: running it, vetting it, and fitting it to the seams that our own strategy uses."""
