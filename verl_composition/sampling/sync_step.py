"""A step of a synchronous trainer, which waits for every group that it submits and takes its batch in one piece."""

from verl_composition.sampling.filter import SOURCE_KEY
from verl_composition.sampling.step import BaseStep, Submit


class SyncStep(BaseStep):
    """The trainer has already submitted one batch of prompts when the step begins."""

    _kept_earlier = 0
    """How many groups this step had kept when its current stage began."""

    def gather(self, count: int, submit: Submit) -> None:
        if self._prompts.topup_phase != self._prompts.phase:
            self._prompts.topup.forget()
        super().gather(count, submit)

    def take(self, count: int) -> list[str]:
        # Take the first to be submitted. The first to finish would be the groups with short responses.
        kept = sorted(self.kept, key=self._order.__getitem__)
        chosen = kept[:count]
        if self._mix:
            earlier = self._kept_earlier
            chosen[earlier:] = self._mix.choose({uid: self._sources[uid] for uid in kept[earlier:]})
        if missing := count - len(chosen):
            chosen += self._fill_or_stop(missing)
        self._queue.discard({*self.kept, *self._spare}.difference(chosen))
        self.trained = chosen
        return chosen

    def finish(self) -> dict[str, float]:
        self._prompts.topup.end_step()
        self._prompts.topup_phase = self._prompts.phase
        surplus = max(len(self.kept) - self.size, 0) / self.size
        return {**self._end_step(), "prompts": self._counts.submitted, "surplus": surplus}

    def _collect(self) -> None:
        topup = self._prompts.topup
        topup.submitted(self._register(self._queue.uids))
        if not (groups := self._filter_ended()):
            return
        for uid, group in groups.items():
            if self._mix and SOURCE_KEY in group.extra_info:
                self._sources[uid] = group.extra_info[SOURCE_KEY]
            elif group.first:
                self._stop_mixing()
            self._observe(uid, group)
            self._counts.add(group, self._settings)
            topup.finished(uid, group.keep)
            if not group.failed:
                (self.kept if group.keep else self._spare).append(uid)
        if self._mix and not self._running:
            self._mix.fail_running()
        self._lower_rewards(group for group in groups.values() if not group.failed)
        self._spare.sort(key=self._order.__getitem__)
        self._queue.discard([uid for uid, group in groups.items() if group.failed] + self._spare[self._max_spare :])
        del self._spare[self._max_spare :]

    def _prompts_wanted(self, count: int) -> int:
        if not self._settings.filters(self._rules.n):
            return count - len(self.kept) - len(self._running)
        excess = self._mix.excess() if self._mix else 0
        return min(self._prompts.topup.wanted(count - self._kept_earlier + excess), self._budget_left())

    def _is_ready(self, count: int) -> bool:
        return not self._running and len(self.kept) >= count

    def _begin_stage(self) -> None:
        self._kept_earlier = len(self.kept)
        if self._mix:
            self._mix.restart(self.size - self._kept_earlier)
        self._prompts.topup.end_step()
        self._prompts.topup.forget()
