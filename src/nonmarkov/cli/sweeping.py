"""`nonmarkov sweep`."""
