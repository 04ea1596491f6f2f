"""`evaluate`: measure on the user's own data whether coresets train better models than random rows do."""
