"""Running results along lines."""
