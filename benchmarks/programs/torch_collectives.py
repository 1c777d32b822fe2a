"""One rank of the peer in benchmarks/collectives.py. Reads each collective's size as JSON; rank 0 prints the times."""

import json
import os
import statistics
import sys

import torch
import torch.distributed as dist
from in_turn import in_turn

SAMPLES = 5


def send_recv(source, target, rank, ranks):
    pair = [dist.P2POp(dist.isend, source, (rank + 1) % ranks), dist.P2POp(dist.irecv, target, (rank - 1) % ranks)]
    for work in dist.batch_isend_irecv(pair):
        work.wait()


def operation(name, size_bytes, rank, ranks):
    whole, other = (torch.ones(size_bytes // 4, device="cuda") for _ in range(2))
    share = torch.ones(size_bytes // 4 // ranks, device="cuda")
    return {
        "all_reduce": lambda: dist.all_reduce(whole),
        "all_gather": lambda: dist.all_gather_into_tensor(whole, share),
        "reduce_scatter": lambda: dist.reduce_scatter_tensor(share, whole),
        "broadcast": lambda: dist.broadcast(whole, 0),
        "all_to_all": lambda: dist.all_to_all_single(other, whole),
        "send_recv": lambda: send_recv(whole, other, rank, ranks),
    }[name]


def time_s(run, ranks):
    """The median over samples of the mean over ranks, as gpuprobe takes it."""
    run()
    torch.cuda.synchronize()
    events = [torch.cuda.Event(enable_timing=True) for _ in range(SAMPLES + 1)]
    for event in events:
        run()
        event.record()
    torch.cuda.synchronize()
    times = torch.tensor([events[at].elapsed_time(events[at + 1]) / 1e3 for at in range(SAMPLES)], device="cuda")
    dist.all_reduce(times)
    return statistics.median(times.tolist()) / ranks


def measure(rank, ranks, sizes):
    if torch.cuda.device_count() < ranks:
        os.environ["NCCL_HOSTID"] = f"peer-{rank}"
    device = torch.device("cuda", rank % torch.cuda.device_count())
    torch.cuda.set_device(device)
    dist.init_process_group("nccl", device_id=device)
    times = {name: time_s(operation(name, size, rank, ranks), ranks) for name, size in sizes.items()}
    if rank == 0:
        print(json.dumps(times), flush=True)
    dist.destroy_process_group()


def main():
    rank, ranks, sizes = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"]), json.loads(sys.stdin.readline())
    with in_turn(rank, ranks):
        measure(rank, ranks, sizes)


if __name__ == "__main__":
    main()
