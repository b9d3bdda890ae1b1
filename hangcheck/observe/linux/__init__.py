"""Everything that needs Linux. Only `observe/platform.py` leads here."""
