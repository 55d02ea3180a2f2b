"""A user's table: how each column is read, and each row's group, label, person and role."""
