"""Image files: decoding them, and finding those that belong together. Nothing here needs torch."""
