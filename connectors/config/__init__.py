"""Task files and study files."""
