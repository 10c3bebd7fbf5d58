"""The public functions. Each checks its arguments and reduces the call to problems."""
