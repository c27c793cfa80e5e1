"""What to label next, which labels to check, and clusters of unknown photos, for the commands and the page alike."""
