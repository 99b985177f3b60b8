"""Settings that get the most from the machine that trains."""

import ctypes

import torch


def mixed_precision(device: torch.device) -> torch.autocast:
    """bfloat16, where the hardware has it. Emulating it is slower than float32."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = torch.cpu._is_avx512_bf16_supported()
    return torch.autocast(device.type, torch.bfloat16, enabled=native)


def keep_freed_memory() -> None:
    """glibc hands each large activation back to the kernel, which costs a quarter of a CPU step."""
    trim_threshold, mmap_threshold = -1, -3
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(trim_threshold, 2**31 - 1)
        mallopt(mmap_threshold, 2**30)
