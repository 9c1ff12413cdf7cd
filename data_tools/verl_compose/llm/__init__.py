"""Everything that asks a model: one client and its reply store, the analyser, the judge and the probe."""
