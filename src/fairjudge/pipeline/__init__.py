"""What the tasks share: the job, its records, and the plain functions behind each stage."""
