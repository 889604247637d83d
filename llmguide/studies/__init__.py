"""Sample-efficiency studies: the file, the runner, the statistics and the report."""
