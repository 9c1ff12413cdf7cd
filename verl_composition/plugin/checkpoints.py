"""What verl's config says about checkpoints: which one is resumed, and how many are kept."""

from pathlib import Path

from omegaconf import DictConfig

from verl_composition.sampling.checkpoints import latest_checkpoint


def resumed_checkpoint(config: DictConfig) -> Path | None:
    trainer = config.trainer
    if trainer.resume_mode == "resume_path" and trainer.resume_from_path:
        return Path(trainer.resume_from_path)
    return latest_checkpoint(Path(trainer.default_local_dir)) if trainer.resume_mode == "auto" else None


def take_over_limits(config: DictConfig) -> dict[str, int]:
    """Return how many checkpoints the user wants kept of each role, and raise verl's own limit from 1 to 2.

    With 1, verl deletes the old weights before it has written the rest of the new checkpoint and marked it as whole,
    so a kill in between leaves nothing to resume from. We delete them after that.
    """
    trainer, limits = config.trainer, {}
    only_latest = trainer.get("remove_previous_ckpt_in_save")  # verl's older name for limits of 1
    if only_latest:
        trainer.remove_previous_ckpt_in_save = False
    keys = {role: f"max_{role}_ckpt_to_keep" for role in ("actor", "critic")}
    # Read both first, since one may refer to the other.
    for role, limit in {role: 1 if only_latest else trainer[key] for role, key in keys.items()}.items():
        if isinstance(limit, int) and limit > 0:
            limits[role], trainer[keys[role]] = limit, max(limit, 2)
    return limits
