"""The number of threads that a network uses on a CPU."""

import os

from .errors import UserError


def get_thread_count(requested: int = 0) -> int:
    """Return `requested`, else OMP_NUM_THREADS, else the physical cores in affinity and quota."""
    from joblib import cpu_count

    if requested < 0:
        raise UserError(f"threads is {requested}. Set a positive number, or 0 for all cores.")
    variable = os.environ.get("OMP_NUM_THREADS", "")
    default = int(variable) if variable.isdecimal() else 0
    return requested or default or cpu_count(only_physical_cores=True)
