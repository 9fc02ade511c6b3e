"""The worker: takes jobs, and supervises the processes that measure them. Never touches CUDA."""
