"""A dataset of any size: the roles of its columns, its partitions, and the identity of its rows."""
