"""A CPU server whose first responses take until verl aborts them. `VERL_USE_EXTERNAL_MODULES` names this module."""

from verl.workers.rollout.replica import RolloutReplicaRegistry

from verl_composition.cpu.launch import ROLLOUT_NAME
from verl_composition.cpu.rollout import CpuReplica
from verl_composition.cpu.server import CpuServer

LINGERING = 8


class LingeringServer(CpuServer):
    """The slow requests go to a second server inside, so that they hold up no others."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self._slow, self._left = CpuServer(*arguments), LINGERING
        self._slow._model.register_forward_hook(lambda *_: self._slow._abort.wait() and None)

    async def set_weights(self, weights, step):
        await self._slow.set_weights(weights, step)
        await super().set_weights(weights, step)

    async def generate(self, prompt_ids, sampling_params, **options):
        if self._step or not self._left:
            return await super().generate(prompt_ids, sampling_params, **options)
        self._left -= 1
        output = await self._slow.generate(prompt_ids, sampling_params, **options)
        print(f"A response was {output.stop_reason} after {len(output.token_ids)} tokens.")
        return output

    async def abort_all_requests(self, reject_request=False):
        await self._slow.abort_all_requests(reject_request=True)
        await super().abort_all_requests(reject_request)

    async def resume_generation(self):
        await self._slow.resume_generation()
        await super().resume_generation()


class LingeringReplica(CpuReplica):
    server_class = LingeringServer


RolloutReplicaRegistry.register(ROLLOUT_NAME, lambda: LingeringReplica)
