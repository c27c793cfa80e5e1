"""The labelling page. A `Session` holds the labels, a `Learner` follows them, and `Screens` says what to show."""
