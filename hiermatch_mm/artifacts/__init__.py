"""What is stored: checkpoints, work folders and model folders, with their versions and migrations."""
