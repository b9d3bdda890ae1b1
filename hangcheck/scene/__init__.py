"""The terms that library modules and the diagnosis share: actors, resources and waits."""
