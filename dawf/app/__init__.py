"""Pipeline files and the command line."""
