"""Reading the input partitions, and merging them in time order."""
