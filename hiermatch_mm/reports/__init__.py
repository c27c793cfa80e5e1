"""Tables and pictures, made from saved results."""
