"""Data generators and paths that the tests share."""
