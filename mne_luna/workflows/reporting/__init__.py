"""What the jobs tell of their results: scores, caveats and HTML reports."""
