"""Write the tables of the demo, the tutorial and the guides into the current folder."""

from pathlib import Path

from fairjudge.cli.demo import write_tables

write_tables(Path())
