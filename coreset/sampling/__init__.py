"""`select`: turn a dataset, a model and the options into a sampling problem, and solve it for a purpose."""
