"""Defines integers from a Seed's answer."""
