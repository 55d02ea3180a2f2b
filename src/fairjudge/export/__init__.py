"""A scorecard as one SQL query, which answers the rows of a table inside its database."""
