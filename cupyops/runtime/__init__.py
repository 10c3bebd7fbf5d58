"""Programs, and how they are compiled and launched."""
