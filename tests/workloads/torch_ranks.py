"""torch_ranks.py SECONDS - rank r multiplies matrices for r + 1 times SECONDS, then all reduce.

Each prints its rank, its pid and the CPU time of its products.
"""

import os
import sys
import time

import torch
import torch.distributed

torch.distributed.init_process_group("gloo")
rank = torch.distributed.get_rank()
matrix = torch.rand(1024, 1024)
began = time.thread_time()
while (seconds := time.thread_time() - began) < (rank + 1) * float(sys.argv[1]):
    product = matrix @ matrix
torch.distributed.all_reduce(product)
sys.stdout.write(f"{rank} {os.getpid()} {seconds}\n")
torch.distributed.destroy_process_group()
