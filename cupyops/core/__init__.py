"""Layouts, dtypes, expressions and problems, as plain data. Imports only NumPy."""
