"""What every install shares: errors, tokens, the syntax of boxes and the options. Nothing here needs torch."""
