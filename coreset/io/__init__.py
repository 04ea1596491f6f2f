"""All reading and writing of data: batches of rows in, the chosen rows out."""
