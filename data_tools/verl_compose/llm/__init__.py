"""Everything that calls a model: the client and its reply store, the sampling loop, the analyser and the judge."""
