"""An MPI job on pyopencl: rank r launches `scale` 20 * (r + 1) times, from deep in Python."""

import numpy as np
import pyopencl as cl
from mpi4py import MPI

ITEMS = 65536
DEPTH = 30
SOURCE = "kernel void scale(global float *x) { x[get_global_id(0)] *= 1.5f; }"


def descend(depth, action):
    """Goes through map(), since calls from Python to Python take no native frames."""
    return list(map(descend, [depth - 1], [action])) if depth else action()


def main():
    (platform,) = (p for p in cl.get_platforms() if p.name == "Portable Computing Language")
    context = cl.Context(platform.get_devices()[:1])
    queue = cl.CommandQueue(context)
    scale = cl.Program(context, SOURCE).build().scale
    values = np.ones(ITEMS, np.float32)
    buffer = cl.Buffer(context, cl.mem_flags.READ_WRITE, values.nbytes)

    cl.enqueue_copy(queue, buffer, values)
    for _ in range(20 * (MPI.COMM_WORLD.rank + 1)):
        descend(DEPTH, lambda: scale(queue, (ITEMS,), (64,), buffer))
    cl.enqueue_copy(queue, values, buffer)
    total = MPI.COMM_WORLD.allreduce(float(np.log(values[0]) / np.log(1.5)))
    if MPI.COMM_WORLD.rank == 0:
        print(round(total))


main()
