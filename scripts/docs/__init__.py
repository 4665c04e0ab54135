"""Writing the manual's figures from the results files."""
