"""Running a trained detector on files."""
