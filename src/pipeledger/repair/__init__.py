"""Reads the history of a part of the lineage, for the states of its partitions and the plan that repairs them."""
