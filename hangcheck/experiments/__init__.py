"""The commands that run a program many times, and the environments that they run it in."""
