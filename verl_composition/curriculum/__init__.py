"""Decides which chain comes next, from the outcomes of earlier groups. It imports no trainer."""
