"""A reader for each format of labels. `registry` finds a source's own by its signature."""
