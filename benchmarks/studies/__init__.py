"""What the studies on stored features share."""
