"""Users' tables, in whatever form they were saved, as columns of text. Private."""
