"""The output formats of `tag` and `ask`. Each writer consumes batches of tagged rows."""
