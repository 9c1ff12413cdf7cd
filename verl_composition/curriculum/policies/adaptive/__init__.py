"""All that only adaptive mode uses."""
