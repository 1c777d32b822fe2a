"""One rank of the peer in benchmarks/collectives.py. Reads each collective's size as JSON; rank 0 prints the times."""

import json
import os
import statistics
import sys

import torch
import torch.distributed as dist

SAMPLES = 5
UNWAITED_CALLS = 5


def ring(source, target, rank, ranks):
    pair = [dist.P2POp(dist.isend, source, (rank + 1) % ranks), dist.P2POp(dist.irecv, target, (rank - 1) % ranks)]
    return lambda: dist.batch_isend_irecv(pair)


def wait(works):
    for work in works:
        work.wait()


def operation(name, size_bytes, rank, ranks):
    whole, other = (torch.ones(size_bytes // 4, device="cuda") for _ in range(2))
    share = torch.ones(size_bytes // 4 // ranks, device="cuda")
    send = ring(whole, other, rank, ranks)
    return {
        "all_reduce": lambda: dist.all_reduce(whole),
        "all_gather": lambda: dist.all_gather_into_tensor(whole, share),
        "reduce_scatter": lambda: dist.reduce_scatter_tensor(share, whole),
        "broadcast": lambda: dist.broadcast(whole, 0),
        "all_to_all": lambda: dist.all_to_all_single(other, whole),
        "send_recv": lambda: wait(send()),
    }[name]


def time_s(run, ranks, samples=SAMPLES):
    """The median over samples of the mean over ranks, as gpuprobe takes it."""
    run()
    torch.cuda.synchronize()
    events = [torch.cuda.Event(enable_timing=True) for _ in range(samples + 1)]
    for event in events:
        run()
        event.record()
    torch.cuda.synchronize()
    times = torch.tensor([events[at].elapsed_time(events[at + 1]) / 1e3 for at in range(samples)], device="cuda")
    dist.all_reduce(times)
    return statistics.median(times.tolist()) / ranks


def unwaited_ring_s(size_bytes, rank, ranks):
    """PyTorch sends in a stream of its own, so each wait is a hand-over between streams. This waits only once."""
    send = ring(*(torch.ones(size_bytes // 4, device="cuda") for _ in range(2)), rank, ranks)
    return time_s(lambda: wait([work for _ in range(UNWAITED_CALLS) for work in send()]), ranks, 1) / UNWAITED_CALLS


def main():
    rank, ranks, sizes = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"]), json.loads(sys.stdin.readline())
    if torch.cuda.device_count() < ranks:
        os.environ["NCCL_HOSTID"] = f"peer-{rank}"
    device = torch.device("cuda", rank % torch.cuda.device_count())
    torch.cuda.set_device(device)
    dist.init_process_group("nccl", device_id=device)
    times = {name: time_s(operation(name, size, rank, ranks), ranks) for name, size in sizes.items()}
    times["send_recv_unwaited"] = unwaited_ring_s(sizes["send_recv"], rank, ranks)
    if rank == 0:
        print(json.dumps(times), flush=True)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
