"""Files, sheets and the hub as rows with named columns, for seeds and benchmarks alike."""
