"""python_pool SECONDS - spin that long in each of a forked pool's two workers."""

import multiprocessing
import sys
import time


def spin(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        sum(range(10_000))


if __name__ == "__main__":
    with multiprocessing.get_context("fork").Pool(2) as pool:
        pool.map(spin, [float(sys.argv[1])] * 2)
