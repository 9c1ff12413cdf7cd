"""The entry point. vLLM calls it before it can be imported itself, so the platform lies in another module."""


def platform():
    return "vllm_torch_kernels.TorchCpuPlatform"
