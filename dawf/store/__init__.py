"""Where results go: a Zarr store with commits, or memory."""
