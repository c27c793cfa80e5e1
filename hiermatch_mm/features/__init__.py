"""Frozen encoders, their stored features, and the head that is fitted on those. No Runner is involved."""
