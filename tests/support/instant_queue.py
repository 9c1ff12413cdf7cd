"""A queue for `SyncStep` that needs no trainer."""


class InstantQueue:
    """Groups end as they are submitted. A subclass's `submit` adds them to `groups`, and counts them in `outputs`."""

    def __init__(self):
        self.groups, self.failed, self.outputs = {}, set(), 0

    def refresh(self):
        self.uids, self.finished = list(self.groups), set(self.groups)

    def read(self, uids):
        return {uid: self.groups[uid] for uid in uids}

    def discard(self, uids):
        for uid in uids:
            del self.groups[uid]
