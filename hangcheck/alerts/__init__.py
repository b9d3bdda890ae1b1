"""Tell a program about each incident: through a file of events, a hook, and metrics.

All three are served by one helper process, `notifier.py`. A hook that hangs, a full disk or a slow
scraper can then hold up neither the watch nor the program.
"""
