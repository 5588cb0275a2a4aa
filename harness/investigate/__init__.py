"""Questions about one series: which release broke it, which flag cures it, and which nodes are at fault."""
