"""Trees fitted in batch and stored as arrays: a gradient booster, and a single full tree."""
