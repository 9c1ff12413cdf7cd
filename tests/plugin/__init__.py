"""A package, so that pytest ends the Ray cluster of these tests when it leaves the folder."""
