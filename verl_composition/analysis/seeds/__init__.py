"""From anybody's rows to a Bank: sources -> tables -> copies -> merged, analysed Seeds."""
