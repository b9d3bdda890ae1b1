"""`attach` to many hosts. The user's own engine starts the collector on each."""
