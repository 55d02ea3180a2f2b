"""What people read: a run's `report.html`, and a study's tables and plots. Private."""
