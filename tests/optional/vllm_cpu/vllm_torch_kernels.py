"""Plain PyTorch for the five CPU kernels that the CUDA wheel of vLLM 0.24.0 lacks. All else is vLLM's own."""

from itertools import pairwise

import torch
from torch.nn.functional import scaled_dot_product_attention
from vllm.platforms.cpu import CpuPlatform


def find_slots(starts, positions, blocks, slots, block_size):
    for request, (start, end) in enumerate(pairwise(starts.tolist())):
        places = positions[start:end]
        slots[start:end] = blocks[request, places // block_size].long() * block_size + places % block_size


def store(key, value, keys, values, slots, *_):
    block_size = keys.shape[2]
    keys[slots // block_size, :, slots % block_size] = key[: len(slots)]
    values[slots // block_size, :, slots % block_size] = value[: len(slots)]


def attend(query, keys, values, output, starts, lengths, scale, causal, alibi, window, blocks, *_):
    block_size = keys.shape[2]
    for request, ((start, end), length) in enumerate(zip(pairwise(starts.tolist()), lengths.tolist(), strict=False)):
        used = blocks[request, : -(-length // block_size)].long()
        key, value = (cache[used].transpose(0, 1).flatten(1, 2)[None, :, :length] for cache in (keys, values))
        mask = torch.ones(end - start, length, dtype=torch.bool).tril(length - (end - start))
        asked = query[start:end].transpose(0, 1)[None]
        found = scaled_dot_product_attention(asked, key, value, mask, scale=scale, enable_gqa=True)
        output[start:end] = found[0].transpose(0, 1)


class TorchCpuPlatform(CpuPlatform):
    @classmethod
    def import_kernels(cls):
        ops = torch.ops._C
        ops.init_cpu_memory_env = ops.get_scheduler_metadata = lambda *_: None
        ops.compute_slot_mapping_kernel_impl = find_slots
        ops.cpu_attn_reshape_and_cache = store
        ops.cpu_attention_with_kv_cache = attend


TorchCpuPlatform.import_kernels()
