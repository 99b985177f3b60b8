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
    """Stops glibc returning large activations to the operating system. Faulting their pages in
    again takes a quarter of a training step on a CPU."""
    trim_threshold, mmap_threshold = -1, -3  # M_TRIM_THRESHOLD and M_MMAP_THRESHOLD of malloc.h.
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(trim_threshold, 2**31 - 1)
        mallopt(mmap_threshold, 2**30)
