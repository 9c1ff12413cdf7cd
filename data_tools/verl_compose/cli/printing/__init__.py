"""Results, worded for a terminal."""
