"""Libraries' models, with random weights, run as their users first would. `--mend` follows a piece of advice."""

import argparse
import json
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from itertools import pairwise

import torch
from torch.nn import functional

MENDS = ("no-cudnn-attention", "static-cache", "tf32", "channels-last", "fused-optimizer", "graphs", "compile")


def mended(model: torch.nn.Module, mend: str | None) -> Callable[..., torch.Tensor]:
    if mend == "channels-last":
        model.to(memory_format=torch.channels_last)
    modes = {"graphs": "reduce-overhead", "compile": "default"}
    return torch.compile(model, mode=modes[mend]) if mend in modes else model


def images(count: int, mend: str | None) -> torch.Tensor:
    layout = torch.channels_last if mend == "channels-last" else torch.contiguous_format
    return torch.randn(count, 3, 224, 224).contiguous(memory_format=layout)


def generate(device: torch.device, steps: int, mend: str | None, mark: Callable[[], None]) -> None:
    from transformers import LlamaConfig, LlamaForCausalLM, LogitsProcessorList

    sizes = {"hidden_size": 1024, "intermediate_size": 2816, "num_hidden_layers": 8, "num_attention_heads": 16}
    with device:
        model = LlamaForCausalLM(LlamaConfig(**sizes, eos_token_id=None, pad_token_id=0)).bfloat16().eval()
        prompt = torch.randint(1, 32000, (4, 128))
    options = {"cache_implementation": "static"} if mend == "static-cache" else {}
    clock = LogitsProcessorList([lambda tokens, scores: mark() or scores])
    model.generate(prompt, max_new_tokens=steps, logits_processor=clock, **options)


def train(device: torch.device, steps: int, mend: str | None, mark: Callable[[], None]) -> None:
    from torchvision.models import resnet50

    with device:
        network, batch, labels = resnet50(), images(128, mend), torch.randint(1000, (128,))
    model = mended(network, mend)
    optimizer = torch.optim.SGD(network.parameters(), lr=0.01, momentum=0.9, fused=mend == "fused-optimizer" or None)
    for _ in range(steps):
        with torch.autocast(device.type, torch.bfloat16):
            loss = functional.cross_entropy(model(batch), labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        loss.item()
        mark()


@torch.no_grad()
def classify(device: torch.device, steps: int, mend: str | None, mark: Callable[[], None]) -> None:
    from timm import create_model

    with device:
        model, batch = mended(create_model("vit_base_patch16_224").eval(), mend), images(32, mend)
    for _ in range(steps):
        model(batch).argmax(-1).tolist()
        mark()


PROGRAMS = {"transformers": generate, "torchvision": train, "timm": classify}


@contextmanager
def recording(trace: str) -> Iterator[Callable[[], None]]:
    """torch.profiler on a schedule, with what lines and work need. Yields what is called after each step."""
    schedule = torch.profiler.schedule(wait=4, warmup=1, active=10, repeat=1)
    with torch.profiler.profile(schedule=schedule, record_shapes=True, with_stack=True, with_flops=True) as profiler:
        yield profiler.step
    profiler.export_chrome_trace(trace)
    print(profiler.key_averages().table(sort_by="self_device_time_total", row_limit=10))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", choices=PROGRAMS)
    parser.add_argument("--steps", type=int, default=50)
    parser.add_argument("--mend", choices=MENDS)
    parser.add_argument("--device", type=torch.device, default="cuda")
    parser.add_argument("--torch-profiler", metavar="TRACE", help="record ten steps into this file")
    options, marks = parser.parse_args(), list[float]()

    torch.manual_seed(0)
    if options.mend == "tf32":
        torch.set_float32_matmul_precision("high")
    if options.mend == "no-cudnn-attention":
        torch.backends.cuda.enable_cudnn_sdp(False)
    with recording(options.torch_profiler) if options.torch_profiler else nullcontext(lambda: None) as advance:

        def mark() -> None:
            marks.append(time.perf_counter())
            advance()

        PROGRAMS[options.library](options.device, options.steps, options.mend, mark)
    steps_s = [end - start for start, end in pairwise(marks)]
    print(json.dumps({"median_step_s": statistics.median(steps_s), "loop_s": sum(steps_s)}))


if __name__ == "__main__":
    main()
