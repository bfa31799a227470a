"""`tenon.compare`: why two runs on one side differ. docs/compare.md describes the method."""
