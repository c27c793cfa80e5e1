"""Published encoders with their text sides, embedding in one process or many, and the feature store."""
