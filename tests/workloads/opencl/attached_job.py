"""A job on pyopencl that launches `scale` 20 times for each line of its input, and says so."""

import sys

import pyopencl as cl

ITEMS = 65536
SOURCE = "kernel void scale(global float *x) { x[get_global_id(0)] *= 1.5f; }"

context = cl.Context(cl.get_platforms()[0].get_devices()[:1])
queue = cl.CommandQueue(context)
program = cl.Program(context, SOURCE).build()
buffer = cl.Buffer(context, cl.mem_flags.READ_WRITE, 4 * ITEMS)
print("ready", flush=True)
for _ in sys.stdin:
    for _ in range(20):
        program.scale(queue, (ITEMS,), (64,), buffer)
    queue.finish()
    print("launched", flush=True)
