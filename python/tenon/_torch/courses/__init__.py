"""Following two runs of many steps, for `explain` and `compare` alike: generation and training."""
