"""Where node programs run: MPI ranks, or simulated nodes in one process."""
