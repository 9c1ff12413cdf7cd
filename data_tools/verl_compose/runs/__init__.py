"""What a training run left on disk about its seeds."""
