"""verl's own FSDP2 engines on a CPU. Only the loading of the reference policy and of the critic differs."""

import torch
from transformers import AutoModelForTokenClassification
from verl.workers.engine import EngineRegistry
from verl.workers.engine.fsdp.transformer_impl import FSDPEngineWithLMHead, FSDPEngineWithValueHead


@EngineRegistry.register(model_type="language_model", backend="fsdp2", device="cpu")
class CpuPolicyEngine(FSDPEngineWithLMHead):
    def _build_fsdp_module(self, module: torch.nn.Module) -> torch.nn.Module:
        if not self.engine_config.forward_only:
            return super()._build_fsdp_module(module)
        # The reference policy: verl would offload it to pinned memory, which needs an accelerator.
        self._is_offload_param = self._is_offload_optimizer = False
        self._autocast_dtype = module.dtype
        return module


@EngineRegistry.register(model_type="value_model", backend="fsdp2", device="cpu")
class CpuValueEngine(FSDPEngineWithValueHead):
    def _build_module(self) -> torch.nn.Module:
        # verl's loader insists on flash attention.
        config = self.model_config.hf_config
        config.num_labels, config.classifier_dropout = 1, 0.0
        return AutoModelForTokenClassification.from_pretrained(
            self.model_config.local_path,
            config=config,
            dtype=torch.float32,
            attn_implementation="sdpa",
            trust_remote_code=self.model_config.trust_remote_code,
        )
