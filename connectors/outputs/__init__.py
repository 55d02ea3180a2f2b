"""Where answers are written: a file, or a table or folder that grows by a batch at a time."""
