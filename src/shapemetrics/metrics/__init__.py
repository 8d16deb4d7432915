"""One file for each public metric, and their registry. The folders hold the parts that metrics are built from."""
