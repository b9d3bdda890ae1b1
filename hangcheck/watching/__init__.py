"""The commands' own work around the monitor: start or find a program, report on it, and end it."""
